"""Damage a sound input at random, the same way for the same seed."""

import re
from math import inf, nan
from random import Random
from typing import Any

ODD_TEXT = [
    *("", " ", "..", "a/b", "\0", "\ud800", "a\r\nb: c", "<b>", "²", "٣", "x" * 300, "@", "-1"),
    *("edema", "background", "foreground_scribbles", "whole_tumor", "flair", "ROI", "Line", "RAS"),
]
_ODD_NUMBERS = [0, -1, 1, 2, 0.4, 10, 255, 299, 2**31, 2**64, 10**400, 999_999, 1e-300, 1e308]
_ODD_VALUES: list[Any] = [*ODD_TEXT, *_ODD_NUMBERS, nan, inf, None, True, [], {}, [[]], [{}]]
_ODD_BYTES = [b"\0", b"\xff", b"\xff\x7f", b"\xff\xff\xff\x7f", b"\0\0\xc0\x7f", b"\0\0\0\0", b"\n"]


def mutated_json(value: Any, rng: Random) -> Any:
    """With one part replaced, dropped, repeated, renamed or wrapped."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        copy: Any = value.copy()
        key = rng.choice(list(copy)) if isinstance(copy, dict) else rng.randrange(len(copy))
        if (roll := rng.random()) < 0.8:
            copy[key] = mutated_json(copy[key], rng)
        elif roll < 0.9:
            del copy[key]
        elif isinstance(copy, dict):
            copy[rng.choice(ODD_TEXT)] = copy[key]
        else:
            copy.append(copy[key])
        return copy
    if isinstance(value, int | float) and abs(value) < 1e9 and rng.random() < 0.5:
        return value + rng.choice([-30, -8, -1, 1, 8, 30])
    return [value] if rng.random() < 0.1 else rng.choice(_ODD_VALUES)


def mutated_bytes(content: bytes, rng: Random, header: int) -> bytes:
    """With up to three changes, most of them in the first `header` bytes."""
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(header if rng.random() < 0.9 else len(content), len(content)) + 1)
        roll, number = rng.random(), re.search(rb"\d+", content[at:header])
        if roll < 0.25 and number:
            odd = str(rng.choice([*_ODD_NUMBERS, "nan", "inf"])).encode()
            content = content[: at + number.start()] + odd + content[at + number.end() :]
        elif roll < 0.9:
            odd = rng.choice([*_ODD_BYTES, *(rng.randbytes(1) for _ in range(7))])
            content = content[:at] + odd + content[at + len(odd) :]
        else:
            content = content[:at] + (content[at + rng.randint(1, 30) :] if roll < 0.97 else b"")
    return content
