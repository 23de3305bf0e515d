"""The four MRI sequences and the names that they go by."""

import re
from enum import StrEnum


class Sequence(StrEnum):
    """In the order of a case's channels, which is also the order of preference for viewing."""

    FLAIR = "flair"
    T1CE = "t1ce"
    T2 = "t2"
    T1 = "t1"

    @property
    def channel(self) -> int:
        return list(Sequence).index(self)

    @property
    def caption(self) -> str:
        return "T1ce" if self is Sequence.T1CE else self.upper()


_GAP = r"[-_. +]"
_SPELLINGS = {
    Sequence.FLAIR: rf"(t2w?{_GAP}?)?flair|t2f",
    Sequence.T1CE: rf"t1w?{_GAP}?(ce|c|gd|gad|post|contrast)|ct1|(ce-[a-z0-9]+_(\w+-\w+_)*)t1w",
    Sequence.T2: r"t2w?",
    Sequence.T1: rf"t1(w|n|w?{_GAP}?pre)?",
}


def split_ending(stem: str, pattern: str) -> str | None:
    """What comes before a last word that fits the pattern, or None if there is no such word."""
    match = re.fullmatch(rf"(?:(.*?){_GAP}+)??(?:{pattern})", stem, re.IGNORECASE)
    return None if match is None else match[1] or ""


def split_sequence(stem: str) -> tuple[str, Sequence] | None:
    """`P1_T1Gd` as `("P1", Sequence.T1CE)`. None if the name does not end in a sequence."""
    for sequence, pattern in _SPELLINGS.items():
        if (prefix := split_ending(stem, pattern)) is not None:
            return prefix, sequence
    return None
