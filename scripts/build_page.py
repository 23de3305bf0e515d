"""Bundle the browser annotator and zip the Slicer module into the package.

Building a wheel runs this as a hook, and `scripts/setup` runs it when their sources change.
"""

import shutil
import subprocess
import zipfile
from pathlib import Path

ROOT = Path(__file__).absolute().parents[1]
PAGE = ROOT / "lib/gliomark/server/page"


def build_page() -> None:
    if not (npm := shutil.which("npm")):
        raise SystemExit("Building gliomark's page needs Node.js 26, with npm, on the PATH.")
    shutil.rmtree(PAGE, ignore_errors=True)
    for arguments in (["install"], ["run", "build"]):
        subprocess.run([npm, "--loglevel=error", *arguments], cwd=ROOT / "apps/web", check=True)
    module = ROOT / "apps/slicer"
    with zipfile.ZipFile(PAGE / "Gliomark.zip", "w") as archive:
        for source in sorted(module.rglob("*.py")):
            archive.writestr(
                f"Gliomark/{source.relative_to(module).as_posix()}", source.read_bytes()
            )


if __name__ == "__main__":
    build_page()
else:
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface

    class PageHook(BuildHookInterface):
        def initialize(self, version: str, build_data: dict[str, object]) -> None:
            if version != "editable":
                build_page()
