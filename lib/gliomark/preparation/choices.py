"""Pick one series for each sequence, or say which ones a person must choose between."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from gliomark.cases.sequences import Sequence
from gliomark.errors import InputError
from gliomark.preparation.raw import Series, Study


@dataclass(frozen=True)
class Choice:
    """`wanted` is a series' number, UID or part of its description, or `none`."""

    case: str | None
    sequence: Sequence
    wanted: str

    def among(self, series: list[Series]) -> list[Series]:
        text = self.wanted.casefold()
        exact = [s for s in series if text in (s.number, s.uid, s.description.casefold())]
        if exact or text.isdecimal():
            return exact
        return [s for s in series if text in s.description.casefold()]


def parse_choices(texts: str | Iterable[str], cases: Collection[str]) -> list[Choice]:
    """From `[CASE:]SEQUENCE=SERIES`. With only one case, a choice need not name it."""
    choices = []
    for text in [texts] if isinstance(texts, str) else texts:
        match = re.fullmatch(rf"(?:(.+?):)??({'|'.join(Sequence)})=(.+)", text, re.IGNORECASE)
        if not match:
            raise InputError(
                f"The choice {text!r} is not [CASE:]SEQUENCE=SERIES, such as flair=7. "
                f"The sequences are {', '.join(Sequence)}."
            )
        if match[1] and match[1] not in cases:
            raise InputError(f"The choice {text!r} names no case that was found.")
        case = match[1] or (next(iter(cases)) if len(cases) == 1 else None)
        choices.append(Choice(case, Sequence(match[2].lower()), match[3]))
    return sorted(choices, key=lambda choice: choice.case is None)


def choices_behind(study: Study, earlier: dict[Sequence, str]) -> list[Choice]:
    """The choices that gave an earlier selection, so that they need not be made again."""
    names = {str(series): series.uid or series.description for series in study.series}
    used = dict.fromkeys(Sequence, "none") | earlier
    return [
        Choice(study.id, sequence, names.get(name, "none"))
        for sequence, name in used.items()
        if [name] != ([str(series) for series in study.candidates(sequence)] or ["none"])
    ]


def select(study: Study, choices: list[Choice]) -> dict[Sequence, Series]:
    chosen = {sequence: _chosen(study, sequence, choices) for sequence in Sequence}
    taken = [series for found in chosen.values() for series in found or []]
    if twice := [series for series in taken if taken.count(series) > 1 and not series.source]:
        raise InputError(f"The series {twice[0]} is chosen for two sequences.")
    selection, doubts = {}, []
    for sequence, found in chosen.items():
        if found is None:
            found = [series for series in study.candidates(sequence) if series not in taken]
        if len(found) > 1:
            example = f"{study.id}:{sequence}={found[0].number or found[0].description}"
            doubts.append(
                f"{sequence.caption} could be {' or '.join(map(str, found))}. "
                f"Choose one, as in --choose {example}"
            )
        elif found:
            selection[sequence] = found[0]
    if doubts:
        raise InputError("\n".join(doubts))
    if not selection:
        raise InputError(
            f"No series is a FLAIR, T1ce, T2 or T1: {_listing(study)}. "
            f"If one is, name it with --choose {study.id}:SEQUENCE=SERIES"
        )
    return selection


def _chosen(study: Study, sequence: Sequence, choices: list[Choice]) -> list[Series] | None:
    """None if no choice applies. The first that does decides."""
    applying = [c for c in choices if c.sequence is sequence and c.case in (study.id, None)]
    for choice in applying:
        if choice.wanted.lower() == "none":
            return []
        if found := choice.among(study.candidates(sequence)):
            return found
        # Series 7 is something else for each patient, so only a named case overrules the tags.
        if choice.case:
            if found := choice.among(study.series):
                return found
            raise InputError(f"No series matches {choice.wanted!r}. There are {_listing(study)}.")
    return None


def _listing(study: Study) -> str:
    return ", ".join(f"{series} ({series.verdict})" for series in study.series)
