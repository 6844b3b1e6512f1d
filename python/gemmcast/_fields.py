"""Keyword arguments as the plain values that the library's table of fields takes."""

import numbers
import os
from collections.abc import Iterable, Mapping


def fields(options: Mapping[str, object]) -> dict[str, object]:
    return {name: _plain(value) for name, value in options.items() if value is not None}


def _plain(value: object) -> object:
    if isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable):
        return [_plain(item) for item in (value.items() if isinstance(value, Mapping) else value)]
    # Such as numpy.float16 or torch.bfloat16.
    return value.__name__ if isinstance(value, type) else str(value)
