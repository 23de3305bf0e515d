"""Each request of MONAI Label's Slicer plugin, sent by MONAI Label's own client."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from monailabel.client import MONAILabelClient
from monailabel.client.client import MONAILabelClientException
from scipy import ndimage

from benchmarks import data
from benchmarks.server import running
from tests.files import SEQUENCES, dice, read, read_as_slicer, reoriented, write

PATIENTS = {"patient a": "BraTS2021_00000", "patient b": "BraTS2021_00005"}


class Plugin:
    """What the plugin holds, and what it does with a reply."""

    def __init__(self, server, folder):
        self.client, self.folder = MONAILabelClient(server.url, str(folder), "user-xyz"), folder
        self.info = self.client.info()

    def options(self, section, name):
        config = self.info[section][name].get("config", {})
        return {
            key: value[0] if isinstance(value, list) else value for key, value in config.items()
        }

    def infer(self, model, case, params, label=None):
        """The mask of each segment that the reply fills."""
        params = (
            params
            | self.options("models", model)
            | {"result_extension": ".nrrd", "result_dtype": "uint8"}
        )
        path, reply = self.client.infer(model, case, params, label and str(label))
        if path is None:
            return {}
        voxels, _ = read_as_slicer(path)
        assert voxels.dtype == np.uint8
        names = sorted(reply["label_names"], key=reply["label_names"].get)
        assert voxels.max() <= len(names)
        assert set(names) <= set(self.info["labels"])
        return {name: voxels == value for value, name in enumerate(names, 1)}

    def export(self, segments, extra=()):
        """One label map, in which a later segment hides an earlier one."""
        names = [*self.info["labels"], *extra]
        array = np.zeros((240, 240, 155), np.int16)
        for value, name in enumerate(names, 1):
            array[segments.get(name, False)] = value
        return names, write(
            self.folder / "export.nii.gz", array, read(data.reference(PATIENTS["patient a"]))[1]
        )

    def scribble(self, case, selected, segments, roi=()):
        names, path = self.export(segments, ["background_scribbles", "foreground_scribbles"])
        info = [{"name": name, "id": value} for value, name in enumerate(names, 1)]
        params = {"label_info": info, "roi": list(roi), "selected_label_name": selected}
        return self.infer("scribbles", case, params, path)


@pytest.fixture(scope="module")
def server(tmp_path_factory, real_data):
    """Two patients whose files have the same names. The first one's T1ce is stored flipped."""
    folder = tmp_path_factory.mktemp("stock")
    for patient, case in PATIENTS.items():
        (folder / "studies" / patient).mkdir(parents=True)
        for sequence in SEQUENCES:
            source, target = (
                real_data / "brats" / case / f"{case}_{sequence}.nii.gz",
                folder / "studies" / patient / f"{sequence.upper()}.nii.gz",
            )
            if sequence == "t1ce" and patient == "patient a":
                write(target, *reoriented(*read(source)))
            else:
                target.symlink_to(source)
    data.held_out_workspace(folder / "workspace")
    with running(
        "serve", "--studies", folder / "studies", "--workspace", folder / "workspace"
    ) as server:
        yield server


@pytest.fixture
def plugin(server, tmp_path):
    return Plugin(server, tmp_path)


def truth(patient):
    return read(data.reference(PATIENTS[patient]))[0]


def box_round(mask):
    """Unsorted, as the plugin's is on a scan that is not stored in RAS order."""
    indices = np.argwhere(mask)
    return np.stack([indices.max(0), indices.min(0)], 1).ravel().tolist()


def test_info_has_what_the_plugin_reads(plugin):
    info = plugin.info
    assert not plugin.client.auth_enabled()
    assert not info.get("config")
    assert sorted(info["labels"]) == ["edema", "enhancing_tumor", "necrotic_core", "whole_tumor"]
    assert [info["models"][name]["type"] for name in ("auto", "ellipse", "scribbles")] == [
        "segmentation",
        "deepedit",
        "scribbles",
    ]
    assert all(
        {"description", "labels", "dimension", "config"} <= model.keys()
        for model in info["models"].values()
    )
    assert (
        plugin.options("trainers", "auto").items()
        >= {"minutes": 5, "start": "current", "promote": "if_better"}.items()
    )
    assert None not in [
        next(iter(info["train_stats"].values()))[key]
        for key in ("epoch", "total_epochs", "best_metric")
    ]
    assert plugin.client.train_status(check_if_running=True) is False
    assert plugin.client.train_stop()["details"]


def test_next_sample_never_shows_the_wrong_patient(server, plugin):
    samples = [
        plugin.client.next_sample(name, plugin.options("strategies", name))
        for name in plugin.info["strategies"]
    ]
    assert sorted(sample["name"] for sample in samples) == [
        "patient a_flair.nii.gz",
        "patient b_flair.nii.gz",
    ]
    for sample in samples:
        content = server.http.get("/datastore/image", params={"image": sample["id"]}).content
        case = PATIENTS[sample["id"]]
        assert content == (data.DATA / "brats" / case / f"{case}_flair.nii.gz").read_bytes()
        assert sample["checksum"] == f"SHA256:{hashlib.sha256(content).hexdigest()}"
        assert "path" not in sample
        assert dice(sum(plugin.infer("auto", sample["id"], {}).values()), truth(sample["id"])) > 0.6
        assert plugin.infer("sunet", sample["id"], {}) == {}


def test_another_sequence_is_served_and_labelled_on_its_own_grid(server, plugin):
    ids = sorted(plugin.client.next_sample("random", {"sequence": "t1ce"})["id"] for _ in PATIENTS)
    assert ids == ["patient a@t1ce", "patient b@t1ce"]
    expected, affine = reoriented(*read(data.reference(PATIENTS["patient a"])))
    assert np.allclose(
        read(server.http.get("/datastore/image", params={"image": ids[0]}))[1], affine
    )
    segments = plugin.infer("ellipse", ids[0], {"roi": box_round(expected)})
    assert dice(sum(segments.values()), expected) > 0.8


@pytest.mark.parametrize("patient", PATIENTS)
def test_a_box(plugin, patient):
    params = {name: [] for name in plugin.info["labels"]} | {
        "label": "edema",
        "roi": box_round(truth(patient)),
    }
    assert dice(sum(plugin.infer("ellipse", patient, params).values()), truth(patient)) > 0.8


def test_a_flat_box_that_leaves_the_scan(plugin):
    segments = plugin.infer("ellipse", "patient a", {"roi": [161, 115, 48, 117, 74, 74]})
    assert dice(sum(segments.values()), truth("patient a")) > 0.85
    with pytest.raises(MONAILabelClientException) as refusal:
        plugin.infer("ellipse", "patient a", {"roi": [300, 400, 0, 9, 0, 9]})
    assert "outside the scan" in refusal.value.msg


def test_clicks_keyed_by_tissue(plugin):
    label = truth("patient a")
    clicks = {}
    for name, value in (("necrotic_core", 1), ("edema", 2), ("enhancing_tumor", 4)):
        inner = np.argwhere(ndimage.binary_erosion(label == value, iterations=2))
        clicks[name] = inner[:: len(inner) // 3].tolist()
    segments = plugin.infer("ellipse", "patient a", clicks | {"whole_tumor": [], "label": "edema"})
    assert all(segments[name][*point] for name, points in clicks.items() for point in points)
    assert dice(sum(segments.values()), label) > 0.75
    assert dice(segments["enhancing_tumor"], label == 4) > 0.7


def test_scribbles_fill_the_selected_segment(plugin):
    label, strokes = truth("patient a"), read(data.scribbles(PATIENTS["patient a"]))[0]
    whole = {
        "foreground_scribbles": (strokes > 0) & (strokes < 10),
        "background_scribbles": strokes == 10,
    }
    assert dice(plugin.scribble("patient a", "whole_tumor", whole)["whole_tumor"], label) > 0.85
    boxed = plugin.scribble("patient a", "whole_tumor", whole, [0, 500, 0, 500, 70, -9])[
        "whole_tumor"
    ]
    assert boxed[..., 70].any()
    assert not boxed[..., 71:].any()


def test_box_then_scribbles_then_submit_then_train(server, plugin):
    label, strokes = truth("patient a"), read(data.scribbles(PATIENTS["patient a"]))[0]
    segments = plugin.infer("ellipse", "patient a", {"roi": box_round(label)})
    drawn = {
        "foreground_scribbles": strokes == 3,
        "background_scribbles": (strokes != 3) & (strokes != 0),
    }
    segments |= plugin.scribble("patient a", "enhancing_tumor", segments | drawn)
    assert dice(segments["enhancing_tumor"], label == 4) > 0.8

    names, path = plugin.export(segments)
    # A segment that the export skips stands first, so each idx is one too high.
    info = [{"name": name, "idx": place} for place, name in enumerate(names, 2)]
    reply = plugin.client.save_label("patient a", str(path), params={"label_info": info})
    assert reply["saved"] == {"final": 1, "ellipses": 1, "scribbles": 1}
    final = read(Path(plugin.client.download_label("patient a", "final")))[0]
    assert np.array_equal(final == 3, segments["enhancing_tumor"])
    assert np.array_equal(final != 0, sum(segments.values()) > 0)
    saved = read(Path(plugin.client.download_label("patient a", "scribbles")))[0]
    assert np.array_equal(saved == 3, strokes == 3)
    assert not final[saved == 10].any()
    assert set(plugin.client.datastore()["objects"]["patient b"]["labels"]) == set()
    assert plugin.client.info()["datastore"]["completed"] == 1

    started = plugin.client.train_start(
        "auto", plugin.options("trainers", "auto") | {"minutes": 0.02}
    )
    assert {"id", "status", "start_ts"} <= started.keys()
    assert plugin.client.train_status(check_if_running=True)
    assert server.wait_for_training()["status"] == "DONE"
    assert list(plugin.infer("auto", "patient b", {})) == [
        "necrotic_core",
        "edema",
        "enhancing_tumor",
    ]
