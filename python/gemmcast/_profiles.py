"""A `torch.profiler.profile` as a file."""

import os
import tempfile
import weakref
from typing import Protocol, runtime_checkable

from ._core import InputError


@runtime_checkable
class Profile(Protocol):
    def export_chrome_trace(self, path: str, /) -> object: ...


# PyTorch exports a profile only once.
_exported: weakref.WeakKeyDictionary[Profile, tempfile.TemporaryDirectory[str]] = (
    weakref.WeakKeyDictionary()
)


def path_of(trace: str | os.PathLike[str] | Profile) -> str:
    if not isinstance(trace, Profile):
        return os.fspath(trace)
    folder = _exported.get(trace) or tempfile.TemporaryDirectory(prefix="gemmcast-")
    path = os.path.join(folder.name, "profile.json")
    if trace not in _exported:
        try:
            trace.export_chrome_trace(path)
        except (AssertionError, AttributeError, RuntimeError) as error:
            folder.cleanup()
            raise InputError(
                f"the profile must have stopped; if it has been exported, pass that file: {error}"
            ) from error
        _exported[trace] = folder
    return path
