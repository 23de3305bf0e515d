"""MONAI Label's datastore, over a read-only studies folder and a workspace."""

import hashlib
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from monailabel.interfaces.datastore import Datastore

from gliomark.cases.images import encode_image, read_file
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError, NotFoundError
from gliomark.marks.ellipse_files import encode_ellipses
from gliomark.marks.label_files import (
    decode_label,
    decode_scribbles,
    read_supplied_label,
)
from gliomark.marks.marks import Marks
from gliomark.segmentation.from_marks import checked_weak_labels, grow
from gliomark.selection.queue import Holds
from gliomark.server.catalogue import Catalogue
from gliomark.server.drafts import save_with_drafts
from gliomark.server.parameters import Params, Upload
from gliomark.server.standby import Standby
from gliomark.server.turns import in_turn
from gliomark.server.view import View
from gliomark.validation import validated
from gliomark.workspace.annotations import Tag
from gliomark.workspace.workspace import Workspace

DRAFT = "draft_"
READABLE_TAGS = (*Tag, "weak", DRAFT + Tag.ELLIPSES, DRAFT + Tag.SCRIBBLES)


class RefusedError(InputError):
    """Something that stock MONAI Label offers and gliomark never does."""


class CaseDatastore(Datastore):  # type: ignore[misc]
    """A label's id is its case's id."""

    def __init__(self, catalogue: Catalogue, workspace: Workspace) -> None:
        self.catalogue, self.workspace = catalogue, workspace
        self.holds = Holds()
        self.standby = Standby(catalogue.studies, workspace.path)
        self.last_marked = -math.inf
        """When an annotator last asked for a case or a label, by `time.monotonic`."""

    def annotating[T](self, case: str, user: str, segment: Callable[[], T]) -> T:
        """Do an annotator's work, before which background scoring gives way."""
        self.holds.renew(case, user)
        self.last_marked = time.monotonic()
        return in_turn(segment)

    def name(self) -> str:
        return self.catalogue.studies.name

    def description(self) -> str:
        return "Brain MRI, one case for each visit of a patient"

    def refresh(self) -> None:
        self.catalogue.refresh()

    def list_images(self) -> list[str]:
        return list(self.catalogue.cases)

    def get_labeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        """With no tag, the cases with anything saved."""
        saved, cases = self.workspace.saved_tags(), self.catalogue.cases
        done = [name for name, files in cases.items() if files.labels or name in saved]
        if label_tag:
            return [name for name in done if label_tag in _tags(cases[name], saved)]
        return done

    def get_unlabeled_images(self, label_tag: str | None = None, labels: Any = None) -> list[str]:
        return sorted(set(self.list_images()) - set(self.get_labeled_images(label_tag)))

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        tags = _tags(self.catalogue.cases[image_id], self.workspace.saved_tags())
        return {tag.value: image_id for tag in tags}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def status(self) -> dict[str, Any]:
        return {"total": len(self.catalogue.cases), "completed": len(self.get_labeled_images())}

    def datalist(self) -> list[dict[str, Any]]:
        return [{"image": name, "label": name} for name in self.get_labeled_images()]

    def json(self) -> dict[str, Any]:
        saved = self.workspace.saved_tags()
        objects = {
            name: {
                "image": {"info": {"sequences": files.sequences, "problem": files.problem}},
                "labels": {tag: {"info": {}} for tag in _tags(files, saved)},
            }
            for name, files in self.catalogue.cases.items()
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def get_image(self, image_id: str, params: Any = None) -> bytes:
        return self.catalogue.view(image_id).content()

    def get_image_uri(self, image_id: str) -> str:
        view = self.catalogue.view(image_id)
        return str(view.files.scans[view.sequence].path)

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        view = self.catalogue.view(image_id)
        return {
            "id": view.id,
            "name": view.file_name,
            "checksum": f"SHA256:{hashlib.sha256(view.content()).hexdigest()}",
            "sequence": view.sequence,
            "sequences": view.files.sequences,
            **self.catalogue.describe(view),
        }

    def get_label(
        self, label_id: str, label_tag: str, params: dict[str, str] | None = None
    ) -> bytes:
        """Ellipses as JSON, and maps as `.nii.gz` on the client's grid. Drafts need `client_id`."""
        view = self.catalogue.view(label_id)
        if label_tag not in READABLE_TAGS:
            raise NotFoundError(f"There is no tag {label_tag!r}. Use {', '.join(READABLE_TAGS)}.")
        self.catalogue.catch_up(view.files.id)
        case, grid = self.catalogue.open(view)
        shown = view.shown(grid)
        if label_tag == Tag.FINAL:
            if label := self.workspace.label(case, view.files):
                return replace(label.on(grid), grid=shown).encode()
            raise NotFoundError(f"{case.id} has no final label.")

        is_draft, kind = label_tag.startswith(DRAFT), label_tag.removeprefix(DRAFT)
        user = (params or {}).get("client_id", "")
        marks = self.workspace.draft(case.id, user) if is_draft else self.workspace.marks(case)
        if kind == Tag.SCRIBBLES and marks.scribbles:
            return encode_image(marks.scribbles.paint(grid), shown, ".nii.gz")
        if kind == Tag.ELLIPSES and marks.ellipses:
            return encode_ellipses([ellipse.moved(view.outward) for ellipse in marks.ellipses])
        if kind == "weak" and marks.ellipses:
            weak = checked_weak_labels(case, marks, grid, in_turn(lambda: grow(case, marks)))
            return encode_image(weak, shown, ".nii.gz", {"foreground": 1, "background": 2})
        raise NotFoundError(f"{case.id} has no {'ellipses' if kind == 'weak' else label_tag}.")

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        return str(self.workspace.file(self.catalogue.view(label_id).files.id, _tag(label_tag)))

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        """The newest version's record, with those of all versions."""
        view, tag = self.catalogue.view(label_id), _tag(label_tag)
        self.catalogue.catch_up(view.files.id)
        if tag in self.workspace.tags(view.files.id):
            history = self.workspace.history(view.files.id, tag)
            return {**history[-1], "versions": history}
        if tag is Tag.FINAL and view.files.labels:
            names = read_supplied_label(view.files).names
            return {"version": 0, "label_names": names, "versions": []}
        raise NotFoundError(f"{view.files.id} has no saved {tag}.")

    def save_label(
        self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]
    ) -> str:
        path, view = Path(label_filename), self.catalogue.view(image_id)
        self.save_upload(
            view, Upload(path.name, read_file(path)), label_tag, validated(Params, label_info)
        )
        return image_id

    def save_upload(
        self, view: View, upload: Upload, label_tag: str, params: Params
    ) -> dict[str, int]:
        """Save a file under a tag, and return the new version of each tag that changed."""
        tag, (case, _) = _tag(label_tag), self.catalogue.open(view)
        marks, label = Marks(), None
        if tag is Tag.ELLIPSES:
            marks = Marks(tuple(view.ellipses(upload)))
        elif tag is Tag.SCRIBBLES:
            marks = Marks(scribbles=decode_scribbles(view.image(upload), params.label_info)[0])
        else:
            label = decode_label(view.image(upload), label_info=params.label_info)
        if not marks and not label:
            raise InputError(f"{upload.name} holds no {tag} to save.")
        return save_with_drafts(self.workspace, case, params.user, marks, label)

    def add_image(self, *_: Any) -> NoReturn:
        raise RefusedError(
            "Scans cannot be uploaded. Put the patient's sequences in the studies folder, "
            "where they are found at once, and open them with Next Sample."
        )

    def remove_image(self, *_: Any) -> NoReturn:
        raise RefusedError("Scans are never deleted or changed.")

    def remove_label(self, *_: Any) -> NoReturn:
        raise RefusedError("Labels are never deleted. Save a new version instead.")

    def get_dataset_archive(self, *_: Any) -> NoReturn:
        raise RefusedError("The studies cannot be downloaded as a whole.")

    def _keep_as_is(self, *_: Any) -> NoReturn:
        raise RefusedError("Names and records cannot be edited.")

    set_name = set_description = update_image_info = update_label_info = _keep_as_is


def _tags(files: CaseFiles, saved: Mapping[str, list[Tag]]) -> list[Tag]:
    """With the label that lies beside the scans."""
    return saved.get(files.id, []) + [Tag.FINAL] * bool(files.labels)


def _tag(name: str) -> Tag:
    if name not in Tag:
        raise InputError(f"There is no tag {name[:80]!r} to save under. Use {', '.join(Tag)}.")
    return Tag(name)
