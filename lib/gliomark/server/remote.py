"""Serve a PACS's studies, each prepared when it is opened, and a few ahead of that."""

import logging
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

lazy from pydicom import Dataset

from gliomark.cases.sequences import Sequence
from gliomark.cases.studies import CaseFiles
from gliomark.errors import InputError, UnavailableError
from gliomark.server.catalogue import Catalogue
from gliomark.server.view import View
lazy from gliomark.pacs.exchange import send, take_in
lazy from gliomark.pacs.mirror import Mirror
lazy from gliomark.preparation.origin import origin_of

logger = logging.getLogger(__name__)

AHEAD = 4
ROUND_SECONDS = 300
_UID = r"[0-9][0-9.]{0,127}"


class PacsCatalogue(Catalogue):
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._problems: dict[str, str] = {}
        self._checked: set[str] = set()
        self._wake = threading.Event()
        self._case_of = lru_cache(1024)(mirror.case_of)
        self._origin = lru_cache(64)(lambda name, uid, _: mirror.origin(self._cases[name], uid))
        super().__init__(mirror.prepared)
        threading.Thread(target=self._keep_up, daemon=True).start()

    def view(self, image_id: str, sequence: Sequence | None = None) -> View:
        """A series' UID gives the case as that series shows it. A study's gives it as prepared."""
        if not re.fullmatch(_UID, image_id):
            if (name := image_id.partition("@")[0]) in self.mirror.studies:
                self._fetch(name)
            return super().view(image_id, sequence)
        self._fetch(name := self._case_of(image_id))
        view = super().view(name, sequence)
        if image_id == self.mirror.studies[name]:
            return view
        shown, origin = self._origin(name, image_id, view.files.fingerprint())
        return replace(view, sequence=sequence or shown, origin=origin)

    def describe(self, view: View) -> dict[str, str | None]:
        origin = view.origin or origin_of(view.files, view.sequence)
        return {
            "Modality": "MR",
            "StudyInstanceUID": self.mirror.studies[view.files.id],
            "SeriesInstanceUID": origin.series_uid if origin else None,
        }

    def await_case(self) -> bool:
        if not (name := self._next_waiting()):
            return False
        self._fetch(name)
        return True

    def catch_up(self, name: str) -> None:
        with suppress(UnavailableError):  # What the workspace holds is still of use.
            take_in(self.mirror, self._cases[name])

    def saved(self, name: str) -> None:
        self._wake.set()
        try:
            send(self.mirror, self._cases[name])
        except UnavailableError as error:
            raise UnavailableError(
                f"Your work is saved here, and will be sent when the PACS is back. {error}"
            ) from error
        except InputError as error:
            raise InputError(f"Your work is saved here, but not on the PACS. {error}") from error

    def stored(self, reply: bytes) -> None:
        """Take in what a viewer has stored. `reply` is the PACS's, which names the study."""
        address = str(Dataset.from_json(reply).get("RetrieveURL"))
        if (study := re.search(rf"/studies/({_UID})", address)) is not None:
            with suppress(InputError):
                self.catch_up(self.view(study[1]).files.id)

    def _find(self) -> dict[str, CaseFiles]:
        ready, names = super()._find(), list(self.mirror.studies)
        self.waiting = set(names) - ready.keys() - self._problems.keys()
        return {
            name: ready[name]
            if name in ready and name not in self._problems
            else CaseFiles(name, problem=self._problems.get(name, f"{name} is not fetched yet."))
            for name in sorted(names)
        }

    def _fetch(self, name: str) -> None:
        """Once in a round, a case that is here already is checked against the PACS."""
        if name in self._checked and name not in self.waiting:
            return
        try:
            problem = self.mirror.prepare(name)
        except UnavailableError:
            if not self.mirror.is_prepared(name):
                raise
            problem = None
        except InputError as error:
            problem = str(error)
        if problem:
            self._problems[name] = problem
        else:
            self._problems.pop(name, None)
        self.refresh()
        if not problem:
            self.catch_up(name)
            self._checked.add(name)

    def _next_waiting(self) -> str | None:
        return next((name for name in self.mirror.studies if name in self.waiting), None)

    def _keep_up(self) -> None:
        while True:
            _logged(self._look_ahead)
            if not self._wake.wait(ROUND_SECONDS):
                _logged(self._go_round)
            self._wake.clear()

    def _look_ahead(self) -> None:
        def unmarked() -> int:
            usable = [name for name, files in self._cases.items() if not files.problem]
            return len(set(usable) - self.mirror.workspace.annotated())

        while unmarked() < AHEAD and self.await_case():
            pass

    def _go_round(self) -> None:
        self.mirror.relist()
        self._checked.clear()
        self.refresh()
        for files in self._cases.values():
            if not files.problem:
                try:
                    send(self.mirror, files)
                    take_in(self.mirror, files)
                except UnavailableError:
                    raise
                except InputError as error:
                    logger.warning("%s: %s", files.id, error)


def _logged(work: Callable[[], None]) -> None:
    """The next round tries again."""
    try:
        work()
    except (InputError, OSError) as error:
        logger.warning("%s", error)
