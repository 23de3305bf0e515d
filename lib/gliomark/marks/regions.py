"""What a voxel can be, and the names that users and datasets give to each."""

import re
from enum import IntEnum

from gliomark.errors import InputError


class Region(IntEnum):
    """The codes shared by strokes, labels and training targets. Zero is a voxel left unmarked."""

    NECROTIC_CORE = 1
    EDEMA = 2
    ENHANCING_TUMOR = 3
    BACKGROUND = 10
    WHOLE_TUMOR = 11
    """Tumour whose tissue is not known."""

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def stroke_key(self) -> str:
        return f"{'foreground' if self is Region.WHOLE_TUMOR else self.key}_scribbles"


TISSUES = (Region.NECROTIC_CORE, Region.EDEMA, Region.ENHANCING_TUMOR)
COLOURS = {
    Region.WHOLE_TUMOR: "#e879f9",
    Region.EDEMA: "#3ddc84",
    Region.NECROTIC_CORE: "#ff5d5d",
    Region.ENHANCING_TUMOR: "#ffd23f",
}
"""Those of the browser annotator."""

# Matched against a name reduced to its letters, with American spelling.
_SPELLINGS = {
    Region.NECROTIC_CORE: r"(necrotic|necrosis)?(and|or)?(nonenhancing)?(tumor)?(core)?"
    r"|ncr|ncrnet|netc",
    Region.EDEMA: r"(peritumoral)?edema|ed|snfh",
    Region.ENHANCING_TUMOR: r"(gd)?enhancing(tumor)?|et",
    Region.BACKGROUND: r"background",
    Region.WHOLE_TUMOR: r"(whole)?tumor|wt|foreground",
}


def region_named(name: str) -> tuple[Region, bool]:
    """The region that a segment's name means, and whether the segment holds strokes."""
    letters = re.sub(r"[\s_/-]", "", name.lower()).replace("tumour", "tumor").replace("oed", "ed")
    base = re.sub(r"scribbles?$", "", letters)
    # Whole tumour goes first: the core's pattern, all of it optional, would also take "tumor".
    for region in reversed(Region):
        if base and re.fullmatch(_SPELLINGS[region], base):
            return region, base != letters
    known = ", ".join(region.key for region in Region)
    raise InputError(
        f"The segment name {name[:80]!r} is not known. Use {known}, or NAME_scribbles."
    )
