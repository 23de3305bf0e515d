"""The loop: take a case, segment it from its marks, save, train. Methods return what to say."""

import json
from contextlib import suppress
from typing import Any

from GliomarkLib.case import Case, digest
from GliomarkLib.client import Client, GliomarkError, MissingError
from GliomarkLib.ellipses import place
from GliomarkLib.segments import LABEL, STROKES, encode

_STROKE_CODES = dict(zip(STROKES, (1, 2, 3, 10, 11), strict=True))


class Annotator:
    def __init__(self, scene: Any) -> None:
        self._scene = scene
        self._client: Client | None = None
        self._case: Case | None = None
        self.center: list[float] | None = None
        """RAS: where the server advises to mark."""
        # Digests of the marks and label as the server has them, and of the label that it last gave.
        self._saved_marks = self._saved_label = self._given_label = ""

    @property
    def client(self) -> Client:
        if self._client is None:
            raise GliomarkError("Connect to a server first.")
        return self._client

    @property
    def case(self) -> Case:
        if self._case is None or not self._case.reference.GetScene():
            raise GliomarkError("Open a case first.")
        return self._case

    @property
    def unsaved(self) -> bool:
        """Whether closing the case would lose marks, or changes made to the label by hand."""
        with suppress(GliomarkError):
            label = digest(self.case.label.masks())
            edited = label not in (self._given_label, self._saved_label)
            return edited or self.case.marks_digest() != self._saved_marks
        return bool(self._case and self._case.reference.GetScene())

    def connect(self, client: Client) -> list[str]:
        """The ids of the server's cases."""
        cases = list(json.loads(client.get("/datastore/", output="all"))["objects"])
        if self._case and self._client and client.address != self._client.address:
            if self.unsaved:
                raise GliomarkError(f"Save your work on {self._case.id} before you change server.")
            self._close()
        self._client = client
        return cases

    def next_case(self) -> str:
        sample = self.client.post("/activelearning/informative", wait=True)
        if not sample:
            raise GliomarkError("No case is waiting. Any that are left are with other annotators.")
        opened = self.open(sample["id"])
        self.center = sample["center"]
        dense = " It is worth a full label." * sample["worth_dense_label"]
        return f"{sample['reason']}{dense}\n{opened}"

    def open(self, case_id: str) -> str:
        """With its saved marks and label, or else with the label that the model gives."""
        case = Case(self._scene, self.client, case_id)
        self._close()
        self._case, self.center = case, None

        def saved(tag: str) -> bytes:
            return self.client.get("/datastore/label", label=case_id, tag=tag)

        with suppress(MissingError):
            for ellipse in json.loads(saved("ellipses"))["ellipses"]:
                place(case.ellipses.add(), **ellipse)
        with suppress(MissingError):
            case.strokes.load(saved("scribbles"), _STROKE_CODES)
        self._saved_marks, self._saved_label = case.marks_digest(), ""
        self._given_label = digest({})
        try:
            about = json.loads(self.client.get("/datastore/label/info", label=case_id, tag="final"))
        except MissingError:
            return self.update()
        case.label.load(saved("final"), about["label_names"])
        self._saved_label = digest(case.label.masks())
        return f"{case_id} has an accepted label."

    def update(self) -> str:
        """A label that was accepted or edited by hand is corrected, not replaced."""
        case = self.case
        markups, masks, label = case.ellipses.markups(), case.strokes.masks(), case.label.masks()
        keep = bool(label) and digest(label) != self._given_label
        if keep and not (markups or masks):
            return "There are no marks, so the label stays as it is."
        params: dict[str, Any] = {"ellipses": {"markups": markups}} if markups else {}
        file = None
        if masks or keep:
            file, params["label_info"] = encode(masks | (label if keep else {}), case.reference)
        reply, content = self.client.infer("scribbles", case.id, file, on_automatic=True, **params)
        case.label.load(content, reply["label_names"])
        if not keep:
            self._given_label = digest(case.label.masks())
        volumes = [f"{LABEL[name][0]}: {ml:.1f} ml" for name, ml in reply["volumes_ml"].items()]
        return "\n".join([*volumes, *reply["warnings"]])

    def save_marks(self) -> str:
        if not self._save_marks():
            raise GliomarkError("There are no marks to save. Draw an ellipse or a stroke.")
        return f"The marks of {self.case.id} are saved."

    def submit(self) -> str:
        case = self.case
        masks = case.label.masks()
        self._save_marks()
        file, names = encode(masks, case.reference)
        self.client.save_label(case.id, file, label_info=names)
        self._saved_label, self._given_label = digest(masks), ""
        return f"The label of {case.id} is accepted."

    def train(self, **options: object) -> str:
        return "\n".join(self.client.post("/train/auto", **options)["details"])

    def training_status(self) -> str:
        job = json.loads(self.client.get("/train/"))
        done = f", {job['progress']['done']:.0%} done" if "progress" in job else ""
        return "\n".join([job["status"].capitalize() + done, *job["details"]])

    def _save_marks(self) -> bool:
        """Says whether there were any, or any to take back."""
        case = self.case
        markups, masks = case.ellipses.markups(), case.strokes.masks()
        file, names = encode(masks, case.reference) if masks else (None, [])
        ellipses = {"markups": markups} if markups else None
        saved = self.client.save_marks(case.id, file, ellipses=ellipses, label_info=names)
        self._saved_marks = case.marks_digest()
        return saved

    def _close(self) -> None:
        if self._case:
            self._case.remove()
        self._case = None
