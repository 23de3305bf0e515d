"""Options and request parameters, checked against a pydantic model."""

from typing import Any

from pydantic import BaseModel, ValidationError

from gliomark.errors import InputError


def validated[T: BaseModel](kind: type[T], values: Any) -> T:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(describe(error.errors())) from error


def describe(problems: Any) -> str:
    """Pydantic's list of problems as a sentence."""
    parts = [f"{'.'.join(map(str, p['loc'])) or 'params'}: {p['msg']}" for p in problems[:3]]
    return "; ".join(parts) + "."
