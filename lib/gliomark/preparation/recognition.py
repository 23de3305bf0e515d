"""Tell which sequence a series holds, from its tags or else from its description."""

import re

from pydicom import Dataset

from gliomark.cases.sequences import Sequence
from gliomark.preparation.dicom import attribute, echo_ms, words

type Verdict = Sequence | str
"""A sequence, or the reason why the series is none of ours."""

# Patterns match whole words of a description, which `_plain` has put in lower case and spaced.
_OTHERS = {
    "a localiser": r"\w*(locali[sz]er|scout)\w*|loc|survey|3 ?pl(ane)?|smartbrain|calibration",
    "diffusion": r"\w*(dwi|dti|diff|adc|trace)\w*|fa|b ?1000",
    "perfusion or functional": r"perf\w*|pwi|dsc|dce|p?c?asl|r?cb[vf]|bold|fmri|dyn\w*|ep2d",
    "susceptibility": r"swip?|swan|t2 ?star|hemo|medic|merge|t2 ffe|t2 gre|fl2d hemo",
    "angiography": r"tof\w*|mra|mrv|angio\w*",
    "derived": r"sub|subtract\w*|m?mip|minip|reformat\w*|screen ?save|map",
    "another contrast": r"stir|dir|ciss|fiesta|pdw?(?!.* t2)|spine",
}
_IMAGE_TYPES = {
    "a localiser": {"LOCALIZER"},
    "diffusion": {"DIFFUSION", "ADC", "TRACEW"},
    "perfusion or functional": {"PERFUSION", "ASL", "FMRI"},
    "derived": {"DERIVED", "PROJECTION IMAGE"},
}
_T1 = r"(s|e|c|3d|ax|sag|cor)?t1\w*|mp ?rage|bravo|(ir)?f?spgr|tfe|tfl\w*|vibe"
_FLAIR = r"\w*flair\w*|dark ?fluid|da fl|tirm|t2f"
_T2 = r"(s|e|3d|ax|sag|cor)?t2\w*"
_AFTER_CONTRAST = (
    r"post\w*|plusc\w*|c plus|gd|gad\w*|km|ce|contrast\w*|con|mdc|dotarem|ct1|t1w?(ce?|gd|gad|post)"
)
_BEFORE_CONTRAST = r"pre(contrast|gad|gd)?|ohne|nativ\w*|sans|sin|senza|w o|wo|without|non?"
_STATED = {"T1": Sequence.T1, "T2": Sequence.T2, "FLUID_ATTENUATED": Sequence.FLAIR}


def recognise(description: str, header: Dataset | None = None, echo: float = 0) -> Verdict:
    """`echo` is the time of the echo in use, in ms, where a series has several."""
    text, header = _plain(description), header or Dataset()
    if (modality := header.get("Modality") or "MR") != "MR":
        return f"{modality}, not MR"
    for reason, kinds in _IMAGE_TYPES.items():
        if kinds & words(header.get("ImageType")):
            return reason
    for reason, pattern in _OTHERS.items():
        if _says(text, pattern):
            return reason
    named = _by_description(text)
    verdict = _by_tags(header, echo or echo_ms(header), named) or named or "not recognised"
    return Sequence.T1CE if verdict is Sequence.T1 and _has_contrast(text, header) else verdict


def _plain(description: str) -> str:
    text = description.lower().replace("t2*", "t2star")
    text = re.sub(r"\+ ?c", " plusc", text).replace("c+", "c plus ")
    return re.sub(r"[\W_]+", " ", text)


def _says(text: str, pattern: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", text))


def _by_description(text: str) -> Sequence | None:
    # GE's "T1 FLAIR" and Siemens' "t1_tirm" are T1-weighted.
    patterns = {Sequence.T1: _T1, Sequence.FLAIR: _FLAIR, Sequence.T2: _T2}
    return next((sequence for sequence, p in patterns.items() if _says(text, p)), None)


def _by_tags(header: Dataset, echo: float, named: Sequence | None) -> Verdict | None:
    """All times are in ms. An inversion time is often left out, and then the name decides."""
    stated = attribute(header, "MRImageFrameTypeSequence", "AcquisitionContrast")
    repetition = float(
        attribute(header, "MRTimingAndRelatedParametersSequence", "RepetitionTime") or 0
    )
    times = attribute(header, "MRModifierSequence", "InversionTimes") or header.get("InversionTime")
    inversion = float(times if isinstance(times, float) else (times or [0])[0])
    technique = words(header.get("ScanningSequence"))
    if "EP" in technique or stated in ("DIFFUSION", "PERFUSION"):
        return "echo-planar"
    if not (echo and repetition):
        return named if named is Sequence.FLAIR else _STATED.get(stated)
    if echo >= 60 and repetition >= 1000:
        if 0 < inversion < 1200:
            return "another contrast"
        is_flair = inversion or "IR" in technique or named is Sequence.FLAIR
        return Sequence.FLAIR if is_flair or stated == "FLUID_ATTENUATED" else Sequence.T2
    if "GR" in technique and echo >= 13:
        return "susceptibility"
    if 0 < inversion < 300:
        return "another contrast"
    if echo < 40 and (inversion or repetition < 1000 or "GR" in technique):
        return Sequence.T1
    return None if named is Sequence.T1 else "another contrast"


def _has_contrast(text: str, header: Dataset) -> bool:
    # Some scanners copy the agent to every series of a study, so a plain "pre" outweighs it.
    if _says(text, _BEFORE_CONTRAST) and not _says(text, r"post\w*"):
        return False
    agent = _plain(str(header.get("ContrastBolusAgent") or "")).strip()
    given = agent not in ("", "no", "none", "0") or header.get("ContrastBolusAgentSequence")
    return bool(given) or _says(text, _AFTER_CONTRAST)
