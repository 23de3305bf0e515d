"""JSON from outside, refused before it is parsed if it would cost too much."""

import json
from typing import Any

from gliomark.errors import InputError, LimitError

MAX_JSON_BYTES = 20_000_000
MAX_NESTING = 32
# Each list, object or key takes about 100 bytes of memory for as few as 3 of text.
MAX_PARTS, MAX_VALUES = 200_000, 2_500_000


def check_length(length: int, name: str) -> None:
    if length > MAX_JSON_BYTES:
        raise LimitError(f"{name} is larger than the limit of {MAX_JSON_BYTES:,} bytes.")


def check_json(content: bytes, name: str) -> None:
    check_length(len(content), name)
    if sum(map(content.count, b"[{:")) > MAX_PARTS or content.count(b",") > MAX_VALUES:
        raise LimitError(
            f"{name} is past the limit of {MAX_PARTS:,} lists, objects and keys, or of "
            f"{MAX_VALUES:,} values."
        )


def decode_json(content: bytes, name: str) -> Any:
    """`name` is only for messages."""
    check_json(content, name)
    too_deep = LimitError(f"{name} is nested deeper than the limit of {MAX_NESTING} levels.")
    try:
        document = json.loads(content)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{name} is not JSON: {error}.") from error
    level: list[Any] = [[document]]
    for _ in range(MAX_NESTING + 1):
        values = (value for part in level for value in _values(part))
        level = [value for value in values if isinstance(value, (list, dict))]
    if level:
        raise too_deep
    return document


def _values(part: Any) -> Any:
    return part.values() if isinstance(part, dict) else part
