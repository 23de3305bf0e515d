"""Keep the marks of each inference as a draft, and save them when the label is submitted."""

import numpy as np

from gliomark.cases.case import Case
from gliomark.cases.geometry import Array
from gliomark.marks.ellipse import Ellipse
from gliomark.marks.label import Label
from gliomark.marks.marks import Marks
from gliomark.marks.regions import Region
from gliomark.marks.scribbles import Scribbles
from gliomark.segmentation.corrections import contradicts
from gliomark.workspace.annotations import Tag
from gliomark.workspace.workspace import Workspace


def update_draft(workspace: Workspace, case: Case, user: str, marks: Marks, *, whole: bool) -> None:
    """A request that is not `whole` carries one gesture only, so the draft keeps the other kind,
    and the strokes of the tissues that this request does not mark.
    """
    with workspace.lock(case.id):
        if not whole:
            old = workspace.draft(case.id, user)
            others = old.scribbles.of(set(Region) - set(marks.scribbles.regions))
            marks = Marks(marks.ellipses or old.ellipses, others + marks.scribbles)
        workspace.save_draft(case.id, user, marks)


def save_with_drafts(
    workspace: Workspace, case: Case, user: str, marks: Marks, label: Label | None
) -> dict[str, int]:
    """Save marks, or a label with the draft that led to it. What is saved leaves the draft."""
    with workspace.lock(case.id):
        draft = workspace.draft(case.id, user)
        if label:
            workspace.check_label(case, label, user)
            marks = Marks(_confirmed(draft, label), _agreeing(draft.scribbles, label))
        saved = workspace.save_marks(case, marks, user)
        if label:  # After the marks, whose versions its record names.
            saved[Tag.FINAL.value] = workspace.save_label(case, label, user)
        if draft:
            left = Marks(
                () if marks.ellipses else draft.ellipses,
                Scribbles() if marks.scribbles else draft.scribbles,
            )
            workspace.save_draft(case.id, user, Marks() if label else left)
    return saved


def _codes_at(label: Label, points: Array) -> Array:
    indices, inside = label.grid.nearest(points)
    codes = np.zeros(len(points), np.uint8)
    codes[inside] = label.codes[*indices.T]
    return codes


def _confirmed(draft: Marks, label: Label) -> tuple[Ellipse, ...]:
    """An ellipse round something that the user then erased must not teach."""
    return tuple(
        ellipse
        for ellipse in draft.ellipses
        if _codes_at(label, np.concatenate([ellipse.outline(scale=s) for s in (0, 0.4, 0.8)])).any()
    )


def _agreeing(strokes: Scribbles, label: Label) -> Scribbles:
    """The stock plugin's background strokes mean "not this tissue", and may lie in another."""
    return strokes[~contradicts(strokes.regions, _codes_at(label, strokes.points))]
