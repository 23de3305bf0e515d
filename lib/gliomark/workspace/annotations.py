"""Every saved version of each case's ellipses, scribbles and final label, and users' drafts."""

import hashlib
import io
import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from gliomark.atomic import add_version, version_folder, version_name, versions, write_file
from gliomark.cases.case import Case
from gliomark.cases.images import Segment, encode_image, read_image
from gliomark.cases.studies import CaseFiles
from gliomark.errors import ConflictError, InputError, NotFoundError
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.ellipse_files import encode_ellipses, read_ellipses
from gliomark.marks.label import Label
from gliomark.marks.label_files import check_on_case, read_label, read_supplied_label
from gliomark.marks.marks import Marks
from gliomark.marks.scribbles import Scribbles
from gliomark.stamps import stamp
from gliomark.workspace.ledger import Ledger

PACS_USER = "PACS"
"""Who saved what was taken in from a PACS."""


class Tag(StrEnum):
    ELLIPSES = "ellipses"
    SCRIBBLES = "scribbles"
    FINAL = "final"

    @property
    def file_name(self) -> str:
        return f"{self}.json" if self is Tag.ELLIPSES else f"{self}.nii.gz"


class Annotations:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._ledger = Ledger(path / "cases", path / ".saved", self.tags)
        self._has_draft = lru_cache(4096)(lambda case, user, _: bool(self.draft(case, user)))

    def save_ellipses(self, case: Case, ellipses: Iterable[Ellipse], user: str = "") -> int:
        """Save as the newest version, and return its number. The same goes for the next two."""
        marks = Marks(tuple(ellipses))
        if not marks:
            raise InputError("There are no ellipses to save.")
        marks.check(case)
        return self._add(case, Tag.ELLIPSES, encode_ellipses(marks.ellipses), user)

    def save_scribbles(self, case: Case, scribbles: Scribbles, user: str = "") -> int:
        if not scribbles:
            raise InputError("There are no strokes to save. Their names must end in _scribbles.")
        Marks(scribbles=scribbles).check(case)
        content = encode_image(scribbles.paint(case.grid), case.grid, ".nii.gz")
        return self._add(case, Tag.SCRIBBLES, content, user, scribbles.names)

    def save_label(
        self, case: Case, label: Label, user: str = "", model_version: str | None = None
    ) -> int:
        """`model_version` is by default that of the last result which this user was shown."""
        self.check_label(case, label, user)
        label = label.on(case.grid)
        newest = {tag: self._newest_by(case.id, tag, user) for tag in (Tag.ELLIPSES, Tag.SCRIBBLES)}
        source: dict[str, Any] = {"marks": {tag: n for tag, n in newest.items() if n}}
        source |= {"model_version": model_version} if model_version else {}
        return self._add(case, Tag.FINAL, label.encode(), user, label.names, **source)

    def check_label(self, case: Case, label: Label, user: str) -> None:
        check_on_case(label, case)
        if (shown := self._shown(case.id, user)) and not _fits(shown, case):
            raise ConflictError(
                f"The scans of {case.id} have changed on disk since you segmented them, so this "
                "label may not fit. Open the case again, and segment it."
            )

    def lock(self, case_id: str) -> FileLock:
        """Held round a save of several parts, so that no thread or process comes in between."""
        return FileLock(self.path / ".locks" / _checked(case_id), poll_interval=0.005)

    def note_shown(self, case: Case, user: str, model_version: str | None) -> None:
        """Remember the model and the head behind a result that a user sees, for when they save."""
        note = {"model_version": model_version, "head": case.head_measures}
        if note != self._shown(case.id, user):
            write_file(self._own("shown", case.id, user, ".json"), json.dumps(note).encode())

    def shown_model(self, case_id: str, user: str) -> str | None:
        return self._shown(case_id, user).get("model_version")

    def replace_marks(
        self, case: Case, marks: Marks, user: str = "", label: Label | None = None
    ) -> dict[str, int]:
        """Save both kinds and any label, in place of the user's draft. Gives the new versions.

        A kind that was saved and is now gone gets a version with no file.
        """
        marks.check(case)
        if label:
            self.check_label(case, label, user)
        with self.lock(case.id):
            saved = self.save_marks(case, marks, user)
            for tag in set(self.tags(case.id)) - {Tag.FINAL, *saved}:
                saved[tag.value] = self._add(case, tag, None, user)
            if label:
                saved[Tag.FINAL.value] = self.save_label(case, label, user)
            self.save_draft(case.id, user, Marks())
        return saved

    def save_marks(self, case: Case, marks: Marks, user: str = "") -> dict[str, int]:
        """Save the kinds that there are, and return their new versions."""
        saved = {}
        if marks.ellipses:
            saved[Tag.ELLIPSES.value] = self.save_ellipses(case, marks.ellipses, user)
        if marks.scribbles:
            saved[Tag.SCRIBBLES.value] = self.save_scribbles(case, marks.scribbles, user)
        return saved

    def annotated(self) -> set[str]:
        """The ids of the cases with anything saved."""
        return set(self.saved_tags())

    def saved_tags(self) -> Mapping[str, list[Tag]]:
        """`tags` of every case that has any. After the first call, this is quick."""
        return self._ledger.current()

    def tags(self, case_id: str) -> list[Tag]:
        """Paths are text here, since a server asks this of every case as it starts."""
        case = f"{self.path}/cases/{_checked(case_id)}"
        newest = {tag: max(versions(f"{case}/{tag}"), default=0) for tag in Tag}
        return [
            tag
            for tag, number in newest.items()
            if number and stamp(f"{case}/{tag}/{version_name(number)}/{tag.file_name}")
        ]

    def versions(self, case_id: str, tag: Tag) -> list[int]:
        return versions(self._folder(case_id, tag))

    def outdated(self, case: Case) -> list[Tag]:
        """What was saved while the case's scans showed another head."""
        records = {tag: self._record(self.file(case.id, tag)) for tag in self.tags(case.id)}
        return [tag for tag, record in records.items() if not _fits(record, case)]

    def history(self, case_id: str, tag: Tag) -> list[dict[str, Any]]:
        """The record of each version, oldest first."""
        numbers = self.versions(case_id, tag)
        return [{"version": n, **self._record(self.file(case_id, tag, n))} for n in numbers]

    def file(self, case_id: str, tag: Tag, version: int | None = None) -> Path:
        """The file of a version, by default the newest."""
        folder = self._folder(case_id, tag)
        numbers = versions(folder)
        if not numbers or version not in (None, *numbers):
            wanted = f"version {version} of its" if numbers else "saved"
            raise NotFoundError(f"{case_id} has no {wanted} {tag}.")
        return version_folder(folder, version or numbers[-1]) / tag.file_name

    def marks(self, case: Case) -> Marks:
        """The newest saved ellipses and strokes."""
        ellipses, strokes = self._newest(case, Tag.ELLIPSES), self._newest(case, Tag.SCRIBBLES)
        image = read_image(strokes) if strokes else None
        return Marks(
            tuple(read_ellipses(ellipses)) if ellipses else (),
            Scribbles.from_map(image.volumes[..., 0], image.grid) if image else Scribbles(),
        )

    def label(self, case: Case, files: CaseFiles | None = None) -> Label | None:
        """The newest final label, or else the one that `files` has beside the scans."""
        if path := self._newest(case, Tag.FINAL):
            names = self._record(path)["label_names"]
            return read_label(path, [Segment(name, value) for name, value in names.items()])
        if files and files.labels:
            check_on_case(label := read_supplied_label(files), case)
            return label.on(case.grid)
        return None

    def has_drafts(self, case_id: str) -> bool:
        return self._draft_path(case_id, "").parent.exists()

    def has_draft(self, case_id: str, user: str) -> bool:
        now = stamp(self._draft_path(case_id, user))
        return now is not None and self._has_draft(case_id, user, now)

    def draft(self, case_id: str, user: str) -> Marks:
        """The marks that a user last segmented with and has not saved."""
        path = self._draft_path(case_id, user)
        if not path.exists():
            return Marks()
        with np.load(path) as held:
            ellipses = tuple(Ellipse(rows[0], rows[1:]) for rows in held["ellipses"])
            return Marks(ellipses, Scribbles(held["points"], held["regions"], held["markers"]))

    def save_draft(self, case_id: str, user: str, marks: Marks) -> None:
        rows = np.array([[ellipse.center, *ellipse.semi_axes] for ellipse in marks.ellipses])
        stream, strokes = io.BytesIO(), marks.scribbles
        np.savez(
            stream,
            ellipses=rows,
            points=strokes.points,
            regions=strokes.regions,
            markers=strokes.markers,
        )
        write_file(self._draft_path(case_id, user), stream.getvalue())

    def _add(
        self,
        case: Case,
        tag: Tag,
        content: bytes | None,
        user: str,
        names: dict[str, int] | None = None,
        **source: object,
    ) -> int:
        record = {
            "saved": datetime.now(UTC).isoformat(timespec="seconds"),
            "user": user,
            "model_version": self.shown_model(case.id, user),
            "label_names": names,
            "head": case.head_measures,
            **source,
        }
        files = {"record.json": json.dumps(record, indent=1).encode()}
        if content is not None:
            files[tag.file_name] = content
        number = add_version(self._folder(case.id, tag), files)
        self._ledger.note(case.id)
        return number

    def _newest(self, case: Case, tag: Tag) -> Path | None:
        if tag not in self.tags(case.id):
            return None
        path = self.file(case.id, tag)
        if not _fits(self._record(path), case):
            raise ConflictError(
                f"The saved {tag} of {case.id} belong to a head of another size or position. "
                "Have the scans changed? Put them back, or save again for these."
            )
        return path

    def _newest_by(self, case_id: str, tag: Tag, user: str) -> int | None:
        """The number of a user's own newest version, unless it took the marks back."""
        for number in reversed(self.versions(case_id, tag)):
            file = version_folder(self._folder(case_id, tag), number) / tag.file_name
            if self._record(file)["user"] == user:
                return number if file.exists() else None
        return None

    def _shown(self, case_id: str, user: str) -> dict[str, Any]:
        path = self._own("shown", case_id, user, ".json")
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def _record(self, file: Path) -> dict[str, Any]:
        return dict(json.loads(file.with_name("record.json").read_bytes()))

    def _folder(self, case_id: str, tag: Tag) -> Path:
        return self.path / "cases" / _checked(case_id) / tag

    def _draft_path(self, case_id: str, user: str) -> Path:
        return self._own("drafts", case_id, user, ".npz")

    def _own(self, folder: str, case_id: str, user: str, extension: str) -> Path:
        name = hashlib.sha256(user.encode(errors="replace")).hexdigest()[:32]
        return self.path / folder / _checked(case_id) / f"{name}{extension}"


def _fits(record: dict[str, Any], case: Case) -> bool:
    return np.allclose(record["head"], case.head_measures, rtol=0, atol=2)


def _checked(case_id: str) -> str:
    if Path(case_id).name != case_id or case_id in ("", ".."):
        raise InputError(f"{case_id!r} is not a case id.")
    return case_id
