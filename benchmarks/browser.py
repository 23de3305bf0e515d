"""The annotator in a real Chromium, worked by mouse and keys."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import Browser, Page, expect, sync_playwright

LAPTOP = {"width": 1366, "height": 768}
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--enable-unsafe-swiftshader",  # WebGL where there is no GPU.
]

type Pixel = tuple[float, float]


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one that `CHROMIUM` names, or that is on the PATH."""
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if not program:
        raise FileNotFoundError("Chromium is not on the PATH. scripts/setup-clients installs it.")
    expect.set_options(timeout=40_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@dataclass(frozen=True)
class Annotator:
    page: Page

    @classmethod
    def at(cls, browser: Browser, url: str) -> Annotator:
        """In a window of its own, with nothing stored."""
        page = browser.new_page(viewport={"width": LAPTOP["width"], "height": LAPTOP["height"]})
        page.set_default_timeout(60_000)
        page.goto(url)
        return cls(page)

    def settle(self) -> None:
        """Wait until the label on the screen follows from the marks."""
        expect(self.page.locator("#stage")).to_have_attribute("aria-busy", "false")
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def drag(self, start: Pixel, end: Pixel) -> None:
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()

    def pane(self, view: str) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of the Axial, Coronal or Sagittal pane."""
        box = self.page.locator(f"[data-view={view}]").bounding_box()
        assert box
        left, top = round(box["x"]), round(box["y"])
        return left, top, left + round(box["width"]), top + round(box["height"])
