"""Keep a patient's name and birth date out of case ids, messages and records."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydicom import Dataset

_HIDDEN = "hidden:"
_BIRTH_DATE_ORDERS = ("{y}{m}{d}", "{d}{m}{y}", "{m}{d}{y}")


def digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]


@dataclass(frozen=True)
class Identity:
    """Patterns for the ways in which a patient's name and birth date may be written."""

    patterns: frozenset[str] = frozenset()

    @classmethod
    def of(cls, header: Dataset) -> Self:
        words = re.findall(r"[^\W_]{2,}", str(header.get("PatientName") or ""))
        # A short name counts only as a whole word: Li is not in "oblique".
        patterns = {w if len(w) > 3 else rf"(?<![a-z]){w}(?![a-z])" for w in words}
        digits = re.sub(r"\D", "", str(header.get("PatientBirthDate") or ""))
        if born := re.fullmatch(r"(\d\d)(\d\d)(\d\d)(\d\d)", digits):
            year, gap = f"({born[1]})?{born[2]}", r"[-_./ ]?"
            patterns |= {
                order.replace("}{", f"}}{gap}{{").format(y=year, m=born[3], d=born[4])
                for order in _BIRTH_DATE_ORDERS
            }
        return cls(frozenset(patterns))

    def redact(self, text: str) -> str:
        for pattern in sorted(self.patterns, key=len, reverse=True):
            text = re.sub(pattern, "…", text, flags=re.IGNORECASE)
        return text

    def is_in(self, text: str) -> bool:
        return self.redact(text) != text

    def conceal(self, path: Path) -> str:
        """A path for `reveal`, with a digest in place of each part that names the patient."""
        # A part that is not text could not be written as JSON.
        parts = [
            p if p.isprintable() and not self.is_in(p) else _HIDDEN + digest(p) for p in path.parts
        ]
        return str(Path(*parts))


def reveal(concealed: str) -> Path | None:
    """The path, if it still exists."""
    path = Path()
    for part in Path(concealed).parts:
        entries = path.iterdir() if part.startswith(_HIDDEN) and path.is_dir() else []
        path = next((e for e in entries if _HIDDEN + digest(e.name) == part), path / part)
    return path if path.exists() else None
