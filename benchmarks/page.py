"""How fast the browser annotator is, on the 6 test cases: `python -m benchmarks.page`."""

import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import Page

from benchmarks import data
from benchmarks.browser import Annotator, chromium
from benchmarks.server import running

# The page sets a performance mark once a frame with a new scan or label has been painted.
_MARKS = "name => performance.getEntriesByName(name).map(mark => mark.startTime)"
_LAST_LABEL_REQUEST = """() => performance.getEntriesByType('resource')
    .findLast(entry => entry.name.includes('/annotator/label')).toJSON()"""
_NOTE_INPUT = """for (const kind of ['pointerup', 'keydown']) addEventListener(kind,
    event => performance.mark('input', {startTime: event.timeStamp}), true)"""


def main() -> None:
    times: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as name, chromium() as browser:
        cases = data.split()["test"]
        studies = data.link_studies(Path(name) / "studies", cases)
        for start in ("", *(f"#{quote(case)}" for case in cases[:2])):
            workspace = data.held_out_workspace(Path(name) / f"workspace{start}")
            with running("serve", "--studies", studies, "--workspace", workspace.path) as server:
                time.sleep(5)  # The server has been up for a while.
                app = Annotator.at(browser, f"{server.url}/{start}")
                opening = "the next case" if not start else "a named case"
                shown = _painted(app.page, "scan", 0)
                times.setdefault(f"From opening the page to {opening}", []).append(shown)
                if not start:
                    _work(app, len(cases), times)
                app.page.close()
    print("| Step | Median | Slowest | Runs |\n|---|---|---|---|")
    for title, held in times.items():
        print(f"| {title} | {statistics.median(held):.0f} ms | {max(held):.0f} ms | {len(held)} |")


def _work(app: Annotator, count: int, times: dict[str, list[float]]) -> None:
    page = app.page
    page.evaluate(_NOTE_INPUT)
    for number in range(count):
        app.settle()
        page.wait_for_timeout(3000)  # A person looks at the case.
        left, top, right, bottom = app.pane("Axial")
        x, y = (left + right) / 2, (top + bottom) / 2
        for key, start, end in (
            ("e", (x - 60, y - 70), (x + 60, y + 70)),
            ("4", (x, y), (x + 20, y)),
        ):
            page.keyboard.press(key)
            app.drag(start, end)
            released = page.evaluate(_MARKS, "input")[-1]
            painted = _painted(page, "label", released)
            request = page.evaluate(_LAST_LABEL_REQUEST)
            server = request["responseStart"] - request["requestStart"]
            times.setdefault("From letting go to the new label", []).append(painted - released)
            times.setdefault("The page's share of that", []).append(painted - released - server)
        if number < count - 1:
            page.keyboard.press("Enter")
            pressed = page.evaluate(_MARKS, "input")[-1]
            waited = _painted(page, "scan", pressed) - pressed
            times.setdefault("From accepting a case to seeing the next", []).append(waited)


def _painted(page: Page, what: str, after: float) -> float:
    while not (later := [at for at in page.evaluate(_MARKS, what) if at > after]):
        page.wait_for_timeout(250)
    return float(later[0])


if __name__ == "__main__":
    main()
