"""The annotator in Chromium, by mouse and keys alone. What to point at is read off screenshots."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage

from benchmarks import data
from benchmarks.browser import Annotator, chromium
from benchmarks.server import running
from tests.files import dice, read, reoriented, rewrite_case

CASE, OTHER, RODS = "BraTS2021_00000", "BraTS2021_00005", "<b>rods & 'flips'"
# Two voxels of the real case. Through each run three bright rods, one along each axis.
CORNERS = np.array([[100, 100, 58], [136, 148, 88]])


def with_rods(scan, affine):
    """Also on 3 mm slices, with the axes swapped and flipped."""
    scan, bright = scan.copy(), 2 * scan.max()
    for corner in CORNERS:
        for axis in range(3):
            rod = [
                slice(at - half, at + half + 1) for at, half in zip(corner, (2, 2, 4), strict=True)
            ]
            rod[axis] = slice(None)
            scan[*rod] = bright * (scan[*rod] > 0)
    thick = affine @ np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 3, 1], [0, 0, 0, 1]])
    return reoriented(scan[..., 1::3], thick)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory, real_data):
    return tmp_path_factory.mktemp("browser")


@pytest.fixture(scope="module")
def server(folder):
    studies = data.link_studies(folder / "studies", [CASE, OTHER])
    workspace = data.held_out_workspace(folder / "workspace")
    with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
        yield server


@pytest.fixture(scope="module")
def app(browser, server):
    """The tests share it, in order."""
    app, problems = Annotator.at(browser, f"{server.url}/#{CASE}"), []
    app.page.on("pageerror", problems.append)
    app.page.on(
        "request", lambda r: r.url.startswith((server.url, "data:", "blob:")) or problems.append(r)
    )
    app.settle()
    yield app
    assert problems == []


def picture(app, view):
    """A pane's pixels (X, Y, 3), less its caption and slider, and where the first one lies."""
    left, top, right, bottom = app.pane(view)
    shot = np.asarray(Image.open(io.BytesIO(app.page.screenshot())), int)
    return shot[top + 44 : bottom - 36, left:right, :3].swapaxes(0, 1), np.array([left, top + 44])


def coloured_box(app):
    """The corners of the label in the axial view."""
    pixels, origin = picture(app, "Axial")
    label = ndimage.binary_opening(pixels[..., :2].max(2) - pixels[..., 2] > 25, iterations=3)
    places = np.argwhere(label) + origin
    return places.min(0).astype(float), places.max(0).astype(float)


def saved(server, case, tag):
    return server.http.get("/datastore/label", params={"label": case, "tag": tag})


def marks(app):
    return app.page.locator("#mark-list").inner_text()


def test_draw_correct_undo_and_survive_a_lost_connection(app):
    page = app.page
    low, high = coloured_box(app)
    middle = (low + high) / 2
    app.drag(low, high)
    app.settle()
    expect(page.locator("#source")).to_have_text("From your marks, by auto-1.")
    volumes = page.locator("#volumes").inner_text()
    assert len(re.findall(r"\d ml", volumes)) == 4

    page.keyboard.press("4")
    app.drag(middle, middle + np.array([20, 0]))
    app.settle()
    assert page.locator("#volumes").inner_text() != volumes
    page.keyboard.press("Control+z")
    app.settle()
    assert page.locator("#volumes").inner_text() == volumes

    page.context.set_offline(True)
    page.keyboard.press("2")
    app.drag((high[0] - 8, middle[1]), (high[0] - 8, middle[1] + 12))
    expect(page.locator("#notice")).to_contain_text("cannot be reached")
    page.keyboard.press("Enter")
    drawn = marks(app)
    assert "Edema" in drawn
    page.route("**/annotator/label*", lambda route: route.abort())
    page.context.set_offline(False)
    page.reload()
    expect(page.locator("#mark-list")).to_have_text(drawn, use_inner_text=True)
    page.unroute_all()
    expect(page.locator("#source")).to_have_text("From your marks, by auto-1.")
    expect(page.locator("#notice")).to_be_hidden()


def test_an_ellipse_outside_the_head_is_explained_and_cannot_be_accepted(app, server):
    left, top, _, _ = app.pane("Axial")
    app.drag((left + 6, top + 50), (left + 40, top + 90))
    expect(app.page.locator("#notice")).to_contain_text("outside the head")
    app.page.keyboard.press("Enter")
    app.settle()
    assert saved(server, CASE, "final").status_code == 404
    app.page.keyboard.press("Delete")
    expect(app.page.locator("#notice")).to_be_hidden()


def test_accept_goes_on_and_the_case_reopens_as_it_was(app, server):
    page = app.page
    app.settle()
    before = marks(app), page.locator("#volumes").inner_text()
    page.keyboard.press("Enter")
    expect(page.locator("#case-name")).to_have_text(OTHER)
    expect(page.locator("#advice")).to_contain_text("Best marked on axial slice")
    label, truth = read(saved(server, CASE, "final"))[0], read(data.reference(CASE))[0]
    assert dice(label, truth) > 0.85
    assert dice(label == 3, truth == 4) > 0.75
    assert len(saved(server, CASE, "ellipses").json()["ellipses"]) == 1
    assert set(np.unique(read(saved(server, CASE, "scribbles"))[0])) == {0, 2}

    page.get_by_role("button", name=f"{CASE} accepted").click()
    expect(page.locator("#source")).to_have_text("The accepted label.")
    assert (marks(app), page.locator("#volumes").inner_text()) == before


def test_views_sequences_and_help(app):
    page = app.page
    for key in ("Space", "o", "w"):
        before = picture(app, "Axial")[0]
        page.keyboard.press(key)
        for _ in range(300):
            if (picture(app, "Axial")[0] != before).mean() > 0.02:
                break
        else:
            pytest.fail(f"{key} changed nothing.")
    page.keyboard.press("w")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Accept the label and go on")
    page.keyboard.press("Escape")


def test_choose_filters_train_and_roll_back(app, server):
    page = app.page
    page.get_by_role("tab", name="filters").click()
    page.get_by_role("button", name="Remove run 2").click()
    page.get_by_label("Run 1: N2").fill("4")
    page.get_by_role("button", name="Estimate filters").click()
    expect(page.locator(".gallery label")).to_have_count(4)
    expect(page.locator(".gallery img").first).not_to_have_js_property("naturalWidth", 0)
    page.get_by_label("flair-1-0").uncheck()
    page.get_by_role("button", name="Train from these").click()
    expect(page.locator("#run")).to_contain_text("Training sunet")
    listed = server.http.get("/filters/?sequence=flair").json()["filters"]
    assert (listed[0]["selected"], listed[0]["chosen_by"]) == (False, "user")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#run")).to_contain_text("Stopped")

    page.get_by_label("Model", exact=True).select_option("auto")
    page.get_by_label("Minutes").fill("0.1")
    page.get_by_role("button", name="Start training").click()
    expect(page.locator("#run")).to_contain_text("Whether to serve it is your choice")
    expect(page.locator(".chart polyline").first).to_have_attribute("points", re.compile(r"\d"))
    for version in ("auto-2", "auto-1"):
        page.get_by_role("button", name=f"Serve {version}").click()
        expect(page.locator("tr", has_text="served").locator("b")).to_have_text(version)
        assert server.http.get("/info/").json()["models"]["auto"]["model_version"] == version
    page.get_by_role("tab", name="annotate").click()
    page.keyboard.press("n")
    expect(page.locator("#case-name")).to_have_text(OTHER)


def rod_pixels(app, view):
    """The two rods that cross a view, from left to right."""
    pixels, origin = picture(app, view)
    spots, count = ndimage.label(ndimage.binary_opening(pixels.min(2) > 190))
    found = ndimage.center_of_mass(spots != 0, spots, range(1, count + 1))
    assert len(found) == 2
    return [np.array(spot) + origin + 0.5 for spot in sorted(found)]


def test_ellipses_lie_where_the_mouse_drew_them_on_a_flipped_anisotropic_scan(app, server, folder):
    page, source = app.page, data.DATA / "brats" / CASE
    rewrite_case(source, folder / "studies" / RODS, with_rods, ["flair"])
    corners = (
        CORNERS @ read(data.reference(CASE))[1][:3, :3].T + read(data.reference(CASE))[1][:3, 3]
    )
    server.http.get("/datastore/image/info", params={"image": RODS}).raise_for_status()
    page.get_by_label("Search cases").fill("RODS")
    page.get_by_role("button", name=RODS).click()
    expect(page.locator("#case-name")).to_have_text(RODS)
    app.settle()
    page.keyboard.press("s")
    page.keyboard.press("e")
    for view in ("Axial", "Coronal", "Sagittal"):
        slider = page.get_by_label(f"{view} slice")
        slider.click()  # In its middle, between the rods.
    app.settle()
    rods = {view: rod_pixels(app, view) for view in ("Axial", "Coronal", "Sagittal")}
    # The second corner is to the patient's left, behind and above: on the right of each view.
    assert [np.sign(b[1] - a[1]) for a, b in rods.values()] == [1, -1, -1]
    for first, second in rods.values():
        app.drag(first, second)

    def stored():
        app.settle()
        page.keyboard.press("m")
        app.settle()
        return saved(server, RODS, "ellipses").json()["ellipses"]

    half = np.abs(corners[1] - corners[0]) / 2
    for across, ellipse in zip((2, 1, 0), stored(), strict=True):
        plane = np.arange(3) != across
        assert np.abs(ellipse["center"] - corners.mean(0))[plane].max() < 1.5
        assert np.abs(np.abs(ellipse["semi_axes"]).sum(0) - half * plane).max() < 1.5

    # In the axial view: move it left, widen it to the right, and give it a quarter turn.
    first, second = rods["Axial"]
    middle, step = (first + second) / 2, np.array([(second[0] - first[0]) / 4, 0])
    app.drag(middle, middle - step)
    app.drag((second[0] - step[0], middle[1]), (second[0] + step[0], middle[1]))
    app.drag((middle[0], first[1] - 22), (middle[0] + 90, middle[1]))
    turned = stored()[0]
    assert np.abs(turned["center"] - corners.mean(0))[:2].max() < 1.5
    assert np.abs(np.abs(turned["semi_axes"]).sum(0) - [half[1], 1.5 * half[0], 0]).max() < 2

    # Zoomed and panned, a dab of the brush still lands under the mouse.
    page.keyboard.press("1")
    page.mouse.move(*middle)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.keyboard.down("Alt")
    app.drag(middle, middle + 30)
    page.keyboard.up("Alt")
    app.settle()
    moved = rod_pixels(app, "Axial")
    assert np.linalg.norm(moved[1] - moved[0]) > 1.08 * np.linalg.norm(second - first)
    page.mouse.click(*moved[0])
    stored()
    strokes, affine = read(saved(server, RODS, "scribbles"))
    dab = affine @ [*np.argwhere(strokes == 1).mean(0), 1]
    assert np.abs(dab[:2] - corners[0, :2]).max() < 1


def test_the_demo_takes_one_drag_and_one_key(browser, demo):
    with running("demo", "--no-browser") as server:
        app = Annotator.at(browser, server.url)
        app.settle()
        name = app.page.locator("#case-name").inner_text()
        expect(app.page.locator("#hint")).to_contain_text("Drag an ellipse round the lesion")
        app.drag(*coloured_box(app))
        app.page.keyboard.press("Enter")
        expect(app.page.locator("#case-name")).not_to_have_text(name)
        label = read(saved(server, name, "final"))[0]
        app.page.close()
    assert dice(label, read(demo / f"labels/{name}.nii.gz")[0]) > 0.85
