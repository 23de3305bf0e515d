"""The Slicer module's logic on slicer-core, against a running server. Run by tests/test_slicer.py.

The steps share one scene, in order.
"""

import ast
import json
import os
import time
import unittest
from pathlib import Path

import numpy as np
import slicer
import vtk
from GliomarkLib import storage
from GliomarkLib.annotator import Annotator
from GliomarkLib.client import Client, GliomarkError
from GliomarkLib.ellipses import Drag
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

GIVEN = json.loads(os.environ["SCENARIO"])
CASE, CENTER = GIVEN["case"], np.array(GIVEN["ellipse"]["center"])

scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
application.SetMRMLScene(scene)
logics = [
    slicer.vtkSlicerSegmentationsModuleLogic(),
    slicer.vtkSlicerMarkupsLogic(),
    slicer.vtkSlicerSegmentEditorLogic(),
]
for logic in logics:
    if hasattr(logic, "SetMRMLApplicationLogic"):
        logic.SetMRMLApplicationLogic(application)
    logic.SetMRMLScene(scene)
editor, annotator = logics[-1], Annotator(scene)


def truth():
    content = Path(GIVEN["reference"]).read_bytes()
    volume = storage.read_volume(scene, "vtkMRMLLabelMapVolumeNode", content, ".nii.gz")
    storage.remove(volume)
    return vtk_to_numpy(volume.GetImageData().GetPointData().GetScalars()).copy()


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def tumour():
    return np.any(list(annotator.case.label.masks().values()), axis=0)


def paint(segments, name, mask):
    """As the Paint effect does."""
    case = annotator.case
    editor.SetSegmentEditorNode(case.editor)
    case.editor.SetAndObserveSegmentationNode(segments.node)
    case.editor.SetAndObserveSourceVolumeNode(case.reference)
    case.editor.SetSelectedSegmentID(name)
    brush, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    brush.SetDimensions(case.reference.GetImageData().GetDimensions())
    brush.GetPointData().SetScalars(numpy_to_vtk(mask.astype(np.uint8), deep=True))
    case.reference.GetIJKToRASMatrix(matrix)
    brush.SetImageToWorldMatrix(matrix)
    editor.ModifySegmentByLabelmap(
        segments.node, name, brush, editor.ModificationModeAdd, False, False
    )


def dab(i, j, k):
    mask = np.zeros((155, 240, 240), bool)
    mask[k, j - 2 : j + 3, i - 2 : i + 3] = True
    return mask.ravel()


class Scenario(unittest.TestCase):
    def test_0_errors_name_their_cause(self):
        with self.assertRaisesRegex(GliomarkError, "Connect to a server first"):
            annotator.next_case()
        ann = GIVEN["url"], "ann", GIVEN["certificate"]
        for arguments, cause in (
            (ann[:2], "certificate of .* is not trusted"),
            (ann, "needs your name and password"),
            ((*ann, "guess"), "password is wrong"),
        ):
            with self.assertRaisesRegex(GliomarkError, cause):
                annotator.connect(Client(*arguments))
        self.assertEqual(annotator.connect(Client(*ann, GIVEN["password"])), GIVEN["cases"])
        with self.assertRaisesRegex(GliomarkError, "There is no case 'nobody'"):
            annotator.open("nobody")

    def test_1_a_case_opens_with_all_its_sequences_and_named_segments(self):
        self.assertIn("Edema: ", annotator.open(CASE))
        self.assertEqual(list(annotator.case.volumes), ["flair", "t1ce", "t2", "t1"])
        segment = annotator.case.label.node.GetSegmentation().GetSegment("enhancing_tumor")
        self.assertEqual(
            (segment.GetName(), segment.GetColor()), ("Enhancing tumour", (1, 0.82, 0.25))
        )
        self.assertFalse(annotator.unsaved)

    def test_2_a_drag_draws_an_ellipse_where_the_mouse_went(self):
        plane, interactor = slicer.vtkMRMLSliceNode(), vtk.vtkGenericRenderWindowInteractor()
        plane.SetDimensions(400, 400, 1)
        plane.SetFieldOfView(200, 200, 1)
        plane.GetSliceToRAS().DeepCopy(
            [-1, 0, 0, CENTER[0], 0, 1, 0, CENTER[1], 0, 0, 1, CENTER[2], 0, 0, 0, 1]
        )
        plane.UpdateMatrices()
        passed_on, drawn = [], []
        interactor.AddObserver("LeftButtonPressEvent", lambda *_: passed_on.append(1))
        Drag(lambda: drawn.append(annotator.update())).start(
            annotator.case.ellipses, [(interactor, plane)]
        )
        for event, pixel in [
            ("MouseMove", (10, 10)),
            ("LeftButtonPress", (154, 268)),
            ("MouseMove", (180, 200)),
            ("LeftButtonRelease", (246, 132)),
        ]:
            interactor.SetEventPosition(*pixel)
            interactor.InvokeEvent(f"{event}Event")
        self.assertEqual((len(drawn), passed_on), (1, []))
        interactor.InvokeEvent("LeftButtonPressEvent")
        self.assertEqual(passed_on, [1])

        self.assertGreater(dice(tumour(), truth() != 0), 0.85)
        self.assertGreater(
            dice(annotator.case.label.masks()["enhancing_tumor"], truth() == 4), 0.75
        )
        self.assertTrue(annotator.unsaved)
        annotator.save_marks()
        self.assertFalse(annotator.unsaved)
        (saved,) = json.loads(annotator.client.get("/datastore/label", label=CASE, tag="ellipses"))[
            "ellipses"
        ]
        np.testing.assert_allclose(saved["center"], CENTER, atol=0.01)
        np.testing.assert_allclose(np.abs(saved["semi_axes"]).sum(0), [23, 34, 0], atol=0.01)

    def test_3_four_points_are_an_ellipse_and_fewer_are_refused(self):
        placed = []
        curve = annotator.case.ellipses.add(lambda: placed.append(annotator.update()))
        for offset in ([22, 0, 0], [0, 0, 20], [-22, 0, 0]):
            curve.AddControlPoint(*CENTER + offset)
        with self.assertRaisesRegex(GliomarkError, "4 or more placed points, not 3"):
            annotator.update()
        curve.AddControlPoint(*CENTER + np.array([0, 0, -20]))
        self.assertEqual(len(placed), 1)
        self.assertGreater(dice(tumour(), truth() != 0), 0.85)

    def test_4_a_stroke_corrects_and_edits_by_hand_survive(self):
        case, stroke, by_hand = annotator.case, dab(138, 84, 74), dab(80, 150, 90)
        self.assertTrue(tumour()[stroke].all())
        case.strokes.node.GetSegmentation().GetSegment("background_scribbles").SetName("Not this")
        paint(case.strokes, "background_scribbles", stroke)
        paint(case.label, "edema", by_hand)
        for _ in range(2):
            annotator.update()
        self.assertFalse(tumour()[stroke].any())
        self.assertTrue(case.label.masks()["edema"][by_hand].all())

    def test_5_a_submitted_case_reopens_as_it_was(self):
        scene.RemoveNode(annotator.case.ellipses.curves[1])
        before = annotator.case.label.masks() | annotator.case.strokes.masks()
        annotator.submit()
        self.assertFalse(annotator.unsaved)
        annotator.next_case()
        self.assertNotEqual(annotator.case.id, CASE)
        self.assertTrue(annotator.center)
        self.assertIn("accepted", annotator.open(CASE))
        after = annotator.case.label.masks() | annotator.case.strokes.masks()
        self.assertEqual(after.keys(), before.keys())
        self.assertTrue(all(np.array_equal(after[name], before[name]) for name in before))
        self.assertEqual(len(annotator.case.ellipses.curves), 1)
        self.assertEqual(scene.GetNumberOfNodesByClass("vtkMRMLVolumeNode"), 4)

    def test_6_training(self):
        annotator.client._send("DELETE", "/auth/token", {})  # As a restart would.
        self.assertIn("Training auto", annotator.train(steps=1))
        while (status := annotator.training_status()).startswith(("Running", "Submitted")):
            time.sleep(0.3)
        self.assertRegex(status, r"(?s)^Done.*auto-2, trained on 1 case")

    def test_7_what_the_window_calls_on_slicer_exists(self):
        source = ast.parse((Path(storage.__file__).parents[1] / "Gliomark.py").read_text())
        calls = [node for node in ast.walk(source) if isinstance(node, ast.Attribute)]
        owners = {
            "slicer.util": slicer.util,
            "logic.GetSelectionNode()": slicer.vtkMRMLSelectionNode,
            "logic.GetInteractionNode()": slicer.vtkMRMLInteractionNode,
            "slicer.app.applicationLogic().GetInteractionNode()": slicer.vtkMRMLInteractionNode,
            "slicer.modules.markups.logic()": slicer.vtkSlicerMarkupsLogic,
            "annotator": Annotator,
            "self._annotator": Annotator,
        }
        for text, owner in owners.items():
            used = {node.attr for node in calls if ast.unparse(node.value) == text}
            self.assertTrue(used, text)
            self.assertEqual(used - {*dir(owner), "center"}, set())


if __name__ == "__main__":
    unittest.main(failfast=True)
