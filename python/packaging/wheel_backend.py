"""scikit-build-core's back end, with the shared libraries that a wheel needs copied into it."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import (
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    if sys.platform != "linux":
        return str(build.build_wheel(wheel_directory, config_settings, metadata_directory))
    with tempfile.TemporaryDirectory() as scratch:
        linked = Path(scratch, build.build_wheel(scratch, config_settings, metadata_directory))
        folder = Path(scratch, "repaired")
        subprocess.run(
            [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", folder, linked],
            check=True,
        )
        (wheel,) = folder.glob("*.whl")
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name
