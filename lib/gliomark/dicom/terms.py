"""The coded term of each region."""

from highdicom.sr import CodedConcept
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from gliomark.marks.regions import Region

TERMS: dict[Region, Code] = {
    Region.NECROTIC_CORE: codes.SCT.Necrosis,
    Region.EDEMA: codes.SCT.Edema,
    Region.ENHANCING_TUMOR: codes.NCIt.EnhancingLesion,
    Region.WHOLE_TUMOR: codes.SCT.Neoplasm,
}
_SYNONYMS = [(Region.WHOLE_TUMOR, codes.SCT.Mass), (Region.WHOLE_TUMOR, codes.SCT.NeoplasmPrimary)]


def region_coded(code: CodedConcept) -> Region | None:
    return next((region for region, term in (*TERMS.items(), *_SYNONYMS) if code == term), None)
