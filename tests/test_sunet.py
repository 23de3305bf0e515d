import io
import json

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks import data
from benchmarks.server import running
from gliomark import Workspace
from gliomark.flim.encoder import Layer
from gliomark.flim.filters import FilterBank
from gliomark.flim.gallery import Design, Gallery, Marked
from gliomark.flim.patches import Patches
from gliomark.flim.selection import select_covering
from gliomark.training.options import SUNetOptions
from gliomark.training.sunet import SUNetRecipe
from tests.cohorts import annotate, cohort_of, take_steps
from tests.files import dice, read
from tests.test_commands import run

SCRIBBLED = [f"BraTS2021_{n}" for n in ("00002", "00003", "00006", "01476")]
UNSEEN = "BraTS2021_00005"


def test_a_layer_computes_what_its_bank_does_on_patches():
    torch.manual_seed(0)
    bank, image = (
        FilterBank(torch.randn(3), torch.rand(3) + 0.5, torch.randn(5, 81)),
        torch.randn(6, 7, 8, 3),
    )
    convolved = Layer(bank)(image.movedim(3, 0)[None])[0, :, 2, 3, 4]
    assert torch.allclose(
        convolved, bank.transform(Patches(image.numpy()).at(np.array([[2, 3, 4]])))[0], atol=1e-4
    )


def test_principal_components_are_orthonormal_and_span_the_filters():
    torch.manual_seed(0)
    filters = torch.randn(40, 3) @ torch.randn(3, 27)
    components = FilterBank(torch.zeros(1), torch.ones(1), filters).principal_components(3).filters
    assert torch.allclose(components @ components.T, torch.eye(3), atol=1e-5)
    assert torch.allclose(filters @ components.T @ components, filters, atol=1e-3)


def test_selection_serves_a_small_region_before_repeating_itself():
    torch.manual_seed(0)
    separation = torch.tensor([[3.0, 3, 3, 0]] * 8 + [[0, 0, 0, 0.4]])
    activations = torch.randn(50, 2)[:, [0] * 8 + [1]]
    assert 8 in select_covering(separation, np.array([2, 2, 2, 3]), activations, 2)


def test_the_automatic_selection_answers_to_every_marked_region(real):
    gallery = Gallery.estimate(Marked.all_of(real.case, real.scribbles), Design())
    for layers in gallery.layers.values():
        for layer in layers:
            assert torch.allclose(layer.bank.filters.norm(dim=1), torch.tensor(1.0), atol=1e-4)
            for region in layer.notes[0]["answers_to"]:
                answers = np.array([note["answers_to"][region] for note in layer.notes])
                assert answers[layer.selected].max() >= 0.7 * answers.max()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, demo):
    return annotate(
        Workspace(tmp_path_factory.mktemp("sunet")), demo, scribbles=[1, 2], dense=[1, 3]
    )


@pytest.mark.parametrize(
    ("regime", "tuned"),
    [("backpropagation", True), ("flim", False), ("ms-flim", False), ("ms-flim-tuned", True)],
)
def test_each_regime_trains_what_it_should(workspace, demo, regime, tuned):
    recipe = SUNetRecipe(cohort_of(workspace, demo), SUNetOptions(regime=regime), None)
    before = [parameter.clone() for parameter in recipe.network.encoders.parameters()]
    (stage,) = recipe.stages()
    first, last = take_steps(recipe.network, stage, stage.batch(), 6)
    assert last < first
    assert [
        not torch.equal(a, b)
        for a, b in zip(before, recipe.network.encoders.parameters(), strict=True)
    ] == [tuned] * 6


def test_the_paper_preset_takes_whole_volumes_at_one_millimetre(workspace, demo):
    recipe = SUNetRecipe(cohort_of(workspace, demo), SUNetOptions(preset="paper"), None)
    (stage,) = recipe.stages()
    assert (stage.steps, stage.rate(0), stage.rate(0.5), type(stage.optimiser)) == (
        200,
        2.5e-3,
        1.25e-3,
        torch.optim.Adam,
    )
    image, target = stage.batch()
    assert len(image) == 1
    assert min(image.shape[2:]) > 100
    part = np.s_[..., 16:112, 40:104, 40:88]
    assert recipe.network(image[part]).shape == (1, 4, 96, 64, 48)
    first, last = take_steps(recipe.network, stage, (image[part], target[part]), 4)
    assert last < first


@pytest.fixture(scope="module")
def folder(tmp_path_factory, real_data):
    folder = tmp_path_factory.mktemp("filters")
    data.link_studies(folder / "studies", [*SCRIBBLED, UNSEEN])
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with running(
        "serve", "--studies", folder / "studies", "--workspace", folder / "workspace"
    ) as server:
        assert server.http.get("/filters/").status_code == 404
        for case in SCRIBBLED:
            server.save(case, "scribbles", data.scribbles(case)).raise_for_status()
        server.http.post("/filters/", json={"runs": [[10, 5], [4, 12]]}).raise_for_status()
        yield server


def listed(server, sequence, layer):
    return server.http.get("/filters/", params={"sequence": sequence, "layer": layer}).json()[
        "filters"
    ]


def test_a_candidates_activation_shows_its_region(server):
    candidates = listed(server, "t1ce", 1)
    assert [(c["n1"], c["n2"]) for c in candidates] == [(10, 5)] * 20 + [(4, 12)] * 48
    best = max(candidates, key=lambda c: c["answers_to"]["enhancing_tumor"])["id"]
    volume, affine = read(server.http.get(f"/filters/{best}/volume", params={"image": UNSEEN}))
    truth, expected_affine = read(data.reference(UNSEEN))
    assert np.array_equal(affine, expected_affine)
    assert volume[truth == 4].mean() > 5 * volume[truth == 2].mean()

    picture = server.http.get(f"/filters/{best}/picture", params={"image": SCRIBBLED[2]})
    pixels = np.array(Image.open(io.BytesIO(picture.content)), int)
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 2] > 150)
    # This tumour is frontal, on the patient's left.
    assert np.median(rows) < len(pixels) / 3
    assert np.median(columns) > pixels.shape[1] / 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"filters": ["flair-1-9999"]}, "no filter 'flair-1-9999'"),
        ({"filters": ["t2-1-0"]}, "no filters for layer 1 of T2"),
        ({"filters": ["flair-1-0", "flair-2-0"]}, "one layer"),
        ({"filters": ["flair-1-0"], "version": 99}, "have changed"),
        ({}, "No filter"),
    ],
)
def test_a_bad_selection_names_its_cause(server, body, cause):
    assert cause in server.http.put("/filters/selection", json=body).json()["detail"]


def test_scribbles_alone_give_a_model_that_uses_the_users_selection(server, folder):
    def selected(sequence, layer):
        return [c["id"] for c in listed(server, sequence, layer) if c["selected"]]

    deeper = listed(server, "flair", 2)
    chosen = selected("flair", 1)[:-3]
    server.http.put("/filters/selection", json={"filters": chosen}).raise_for_status()
    assert selected("flair", 1) == chosen
    assert listed(server, "flair", 2) != deeper
    server.http.put(
        "/filters/selection", json={"filters": selected("t1ce", 3)[:20]}
    ).raise_for_status()

    assert (
        "no-backpropagation"
        in server.http.get("/info/").json()["trainers"]["sunet"]["config"]["regime"]
    )
    status = server.train("sunet", regime="no-backpropagation")
    assert (status["status"], status["result"]["steps"]) == ("DONE", {})
    network = Workspace(folder / "workspace").models.served("sunet").network
    assert network.settings["widths"] == {"flair": [13, 16, 32], "t1ce": [16, 16, 20]}
    reply = server.infer("sunet", UNSEEN, output="json").json()
    assert (reply["model_version"], reply["sequences"]) == ("sunet-1", ["flair", "t1ce"])
    assert dice(read(server.infer("sunet", UNSEEN))[0], read(data.reference(UNSEEN))[0]) > 0.6

    server.http.put("/filters/selection", json={"automatic": ["flair-1"]}).raise_for_status()
    assert len(selected("flair", 1)) == 16


def test_the_filters_command_selects_and_writes_a_contact_sheet(tmp_path, demo):
    annotate(Workspace(tmp_path / "gliomark-workspace"), demo, scribbles=[1])
    done = run(
        "filters",
        "--studies",
        demo / "studies",
        "--runs",
        "3,6",
        "--select",
        "flair-1-2",
        "flair-1-4",
        "--json",
        cwd=tmp_path,
    )
    filters = json.loads(done.stdout)["filters"]
    assert [f["id"] for f in filters if f["chosen_by"] == "user" and f["selected"]] == [
        "flair-1-2",
        "flair-1-4",
    ]
    sheet = np.array(Image.open(tmp_path / "filters.png"))
    assert len(filters) == 12
    assert (sheet == (0, 220, 120)).all(axis=2).sum() > 8 * 1000
