"""The entry point that 3D Slicer looks for. Everything that needs Qt is in this file."""

from collections.abc import Callable
from functools import partial
from typing import Any

import qt
import slicer
from GliomarkLib.annotator import Annotator
from GliomarkLib.client import Client
from GliomarkLib.ellipses import Drag
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

_SETTINGS = {"Server": "http://127.0.0.1:8000", "Your name": "", "Certificate": ""}


class Gliomark(ScriptedLoadableModule):  # type: ignore[misc]
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title, parent.categories = "gliomark", ["Segmentation"]
        parent.dependencies = ["Markups", "Segmentations"]
        parent.helpText = (
            "Outline gliomas from an ellipse or a few strokes, with a gliomark server. "
            "For research only, on pre-operative scans."
        )


class GliomarkWidget(ScriptedLoadableModuleWidget):  # type: ignore[misc]
    def setup(self) -> None:
        super().setup()
        self._annotator, self._drag = Annotator(slicer.mrmlScene), Drag(self._drawn)
        self._form = qt.QFormLayout()
        self.layout.addLayout(self._form)
        self._fields = {}
        for name, default in _SETTINGS.items():
            self._fields[name] = qt.QLineEdit(
                slicer.util.settingsValue(f"Gliomark/{name}", default)
            )
            self._form.addRow(name, self._fields[name])
        self._fields["Certificate"].setPlaceholderText("A PEM file, if your server needs one")
        self._password = qt.QLineEdit()  # Unlike the other fields, it is never stored.
        self._password.setEchoMode(qt.QLineEdit.Password)
        self._form.insertRow(2, "Password", self._password)
        self._cases, self._sequences = qt.QComboBox(), qt.QComboBox()
        self._cases.connect("activated(int)", lambda _: self._run(partial(self._open, listed=True)))
        self._sequences.connect("activated(int)", lambda _: self._run(self._show_sequence))
        self._buttons("", {"Connect": self._connect, "Next case": self._open})
        self._form.addRow("Case", self._cases)
        self._form.addRow("Sequence", self._sequences)
        self._buttons("Ellipse", {"Drag": self._start_drag, "Four points": self._start_points})
        self._buttons(
            "Paint",
            {"Strokes": partial(self._edit, "strokes"), "The label": partial(self._edit, "label")},
        )
        annotator = self._annotator
        self._buttons("", {"Update label": annotator.update, "Save marks": annotator.save_marks})
        self._buttons("", {"Submit label": annotator.submit})
        self._buttons("Model", {"Train": annotator.train, "Progress": annotator.training_status})
        self._status = qt.QLabel("For research only, on pre-operative scans.")
        self._status.setWordWrap(True)
        self._status.setTextFormat(qt.Qt.PlainText)
        self._form.addRow(self._status)

        self._editor = slicer.qMRMLSegmentEditorWidget()
        self._editor.setMRMLScene(slicer.mrmlScene)
        self._editor.setSegmentationNodeSelectorVisible(False)
        self._editor.setSourceVolumeNodeSelectorVisible(False)
        self.layout.addWidget(self._editor)

    def enter(self) -> None:
        self._editor.setupViewObservations()

    def exit(self) -> None:
        self._put_tools_away()
        self._editor.removeViewObservations()

    def _buttons(self, caption: str, actions: dict[str, Callable[[], str | None]]) -> None:
        row = qt.QHBoxLayout()
        for text, action in actions.items():
            button = qt.QPushButton(text)
            button.connect("clicked()", lambda action=action: self._run(action))
            row.addWidget(button)
        self._form.addRow(caption, row)

    def _run(self, action: Callable[[], str | None]) -> None:
        with slicer.util.tryWithErrorDisplay("gliomark could not do that.", waitCursor=True):
            if message := action():
                self._status.setText(message)

    def _connect(self) -> str:
        for name, field in self._fields.items():
            qt.QSettings().setValue(f"Gliomark/{name}", field.text)
        address, name, certificate = (field.text for field in self._fields.values())
        cases = self._annotator.connect(Client(address, name, certificate, self._password.text))
        self._cases.clear()
        self._cases.addItems(cases)
        self._cases.setCurrentIndex(-1)
        return f"Connected, with {len(cases)} cases."

    def _open(self, listed: bool = False) -> str | None:
        annotator = self._annotator
        if annotator.unsaved and not slicer.util.confirmOkCancelDisplay("Discard unsaved work?"):
            return None
        self._put_tools_away()
        message = annotator.open(self._cases.currentText) if listed else annotator.next_case()
        self._cases.setCurrentIndex(self._cases.findText(annotator.case.id))
        self._sequences.clear()
        self._sequences.addItems(list(annotator.case.volumes))
        self._show_sequence()
        slicer.util.resetSliceViews()
        if center := annotator.center:
            slicer.modules.markups.logic().JumpSlicesToLocation(*center, False)
        return message

    def _show_sequence(self) -> None:
        volume = self._annotator.case.volumes[self._sequences.currentText]
        slicer.util.setSliceViewerLayers(background=volume)

    def _start_drag(self) -> str:
        self._put_tools_away()
        manager = slicer.app.layoutManager()
        views = [manager.sliceWidget(name) for name in manager.sliceViewNames()]
        pairs = [(view.sliceView().interactor(), view.mrmlSliceNode()) for view in views]
        self._drag.start(self._annotator.case.ellipses, pairs)
        return "Drag across the lesion, from corner to corner."

    def _start_points(self) -> str:
        self._put_tools_away()
        curve = self._annotator.case.ellipses.add(self._drawn)
        logic = slicer.app.applicationLogic()
        logic.GetSelectionNode().SetReferenceActivePlaceNodeClassName(curve.GetClassName())
        logic.GetSelectionNode().SetActivePlaceNodeID(curve.GetID())
        logic.GetInteractionNode().SwitchToPersistentPlaceMode()
        return "Click both ends of each axis, going round the lesion."

    def _drawn(self) -> None:
        # Not from within the mouse event that finished it.
        qt.QTimer.singleShot(0, self._put_tools_away)
        qt.QTimer.singleShot(0, lambda: self._run(self._annotator.update))

    def _edit(self, which: str) -> None:
        self._put_tools_away()
        case = self._annotator.case
        segments = getattr(case, which)
        self._editor.setMRMLSegmentEditorNode(case.editor)
        self._editor.setSegmentationNode(segments.node)
        self._editor.setSourceVolumeNode(case.reference)
        self._editor.setCurrentSegmentID(segments.names[1])
        self._editor.setActiveEffectByName("Paint")

    def _put_tools_away(self) -> None:
        self._drag.stop()
        self._editor.setActiveEffect(None)
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
