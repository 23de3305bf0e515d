"""OHIF in a real Chromium. It is worked by mouse, and asked only where things lie."""

from dataclasses import dataclass, field

import numpy as np
from playwright.sync_api import Page

from tests.access import sign_in_at

LPS_TO_RAS = np.array([-1, -1, 1])
_VIEWPORT = """services.cornerstoneViewportService.getCornerstoneViewport(
    services.viewportGridService.getActiveViewportId())"""
_LABEL = "services.segmentationService.getLabelmapVolume('1')"


@dataclass
class Ohif:
    page: Page
    foreign: list[str] = field(default_factory=list)
    """Addresses on other hosts that it was not kept from."""

    @classmethod
    def at(cls, browser, url, mode, study):
        ohif = cls(page := browser.new_page(viewport={"width": 1200, "height": 700}))
        page.set_default_timeout(120_000)
        page.add_init_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
        page.route(lambda address: not address.startswith((url, "blob:")), ohif._refuse)
        page.goto(f"{url}/ohif/{mode}?StudyInstanceUIDs={study}")
        sign_in_at(page, "ann")
        page.get_by_text("Confirm and hide").click()
        ohif._until(f"window.services && {_VIEWPORT}?.viewportStatus === 'rendered'")
        return ohif

    def shown(self, series):
        """The key of the series in the active view."""
        image = self.page.evaluate(f"{_VIEWPORT}.getImageIds()[0]")
        return next(key for key, uid in series.items() if f"/{uid}/" in image)

    def connect(self):
        self._until("cornerstone.cache.getVolumes()[0].loadStatus.loaded")
        self.page.locator(".settingsTable button").click()
        self._until(f"services.segmentationService.getSegmentation('1') && {_LABEL}")

    def segment_automatically(self):
        self._run(self._open("Auto-Segmentation"))

    def click_and_segment(self, tissue, point):
        """`point` is RAS. The view is scrolled to it first."""
        tab = self._open("Point Prompts")
        tab.locator("tr", has_text=tissue).click()
        world = (point * LPS_TO_RAS).tolist()
        self.page.evaluate(f"world => {{ {_VIEWPORT}.jumpToWorld(world) }}", world)
        self.page.mouse.click(
            *self._on_page(self.page.evaluate(f"world => {_VIEWPORT}.worldToCanvas(world)", world))
        )
        self._until("document.querySelector('.svg-layer circle')")
        self._run(tab)

    def clear(self):
        self.page.evaluate(
            f"{_LABEL}.voxelManager.setCompleteScalarDataArray("
            f"new Uint8Array({_LABEL}.dimensions.reduce((a, b) => a * b)))"
        )

    def labelled(self):
        """Where OHIF holds the label's voxels to be (N, 3), in RAS, and a voxel's millilitres."""
        points, spacing = self.page.evaluate(f"""() => {{
            const {{voxelManager, imageData, spacing, dimensions: [x, y]}} = {_LABEL}, points = [];
            voxelManager.getCompleteScalarDataArray().forEach((value, n) => value && points.push(
                ...imageData.indexToWorld([n % x, Math.floor(n / x) % y, Math.floor(n / x / y)])));
            return [points.join(), [...spacing]];
        }}""")
        return np.fromstring(points, sep=",").reshape(-1, 3) * LPS_TO_RAS, np.prod(spacing) / 1000

    def save_ellipse(self):
        """Draw one in the middle of the view, and save it. Returns its axes' ends (4, 3) in RAS."""
        page = self.page
        page.locator("[data-cy=MeasurementTools-split-button-secondary]").click()
        page.locator("[data-cy=EllipticalROI]").click()
        page.evaluate(f"{_VIEWPORT}.setImageIdIndex({_VIEWPORT}.getImageIds().length >> 1)")
        x, y = self._on_page(
            page.evaluate(f"(e => [e.clientWidth / 2, e.clientHeight / 2])({_VIEWPORT}.element)")
        )
        page.mouse.move(x + 20, y - 60)
        page.mouse.down()
        page.mouse.move(x + 70, y - 25, steps=5)
        page.mouse.up()
        page.locator("[data-cy=prompt-begin-tracking-yes-btn]").click()
        self._until("services.measurementService.getMeasurements().length")
        ends = page.evaluate("services.measurementService.getMeasurements()[0].points")
        page.locator("[data-cy=trackedMeasurements-btn]").click()
        page.get_by_text("Create SR").click()
        with page.expect_response(lambda reply: reply.request.method == "POST") as stored:
            page.get_by_role("button", name="Save").click()
        assert stored.value.ok
        return np.array(ends) * LPS_TO_RAS

    def _open(self, title):
        tab = self.page.locator(".tab", has_text=title)
        tab.locator("label.tab-label").click()
        return tab

    def _run(self, tab):
        with self.page.expect_console_message(lambda said: "updated the segmentation" in said.text):
            tab.get_by_role("button", name="Run").click()

    def _on_page(self, pixel):
        corner = self.page.evaluate(f"{_VIEWPORT}.element.getBoundingClientRect().toJSON()")
        return corner["x"] + pixel[0], corner["y"] + pixel[1]

    def _until(self, condition):
        self.page.wait_for_function(f"() => Boolean({condition})", polling=200)

    def _refuse(self, route):
        self.foreign.append(route.request.url)
        route.abort()
