"""Builds the CUTLASS kernels that `tune --emit cutlass` writes, then checks and times them."""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .results import Cells, Step

HERE = Path(__file__).parent
SHAPES = [(4096, 4096, 4096), (1024, 1024, 1024), (128, 8192, 4096), (8192, 768, 3072)]
# How many of each type's best kernels are built.
KERNEL_COUNTS = {"bf16": 8, "fp8": 3, "fp16": 1, "int8": 1, "tf32": 1, "fp32": 1, "fp64": 1}
# What nvcc needs for one kernel of Hopper's.
BYTES_FOR_A_BUILD = 4e9


def candidates(step: Step) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for dtype, count in KERNEL_COUNTS.items():
        options = f"--dtype {dtype} --kernel cutlass --split-k 1 --top {count} --emit cutlass"
        command = [str(HERE.parents[1] / "gemmcast"), "tune", "4096x4096x4096", *options.split()]
        command += ["--device", step.device, "--format", "json"]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        # The device may lack the type.
        found += json.loads(result.stdout) if result.returncode == 0 else []
    return found


def program_of(step: Step, candidate: dict[str, Any]) -> Path:
    digest = hashlib.sha256(candidate["code"].encode()).hexdigest()
    return step.folder / "built" / f"{digest[:12]}.program"


def build(step: Step, candidate: dict[str, Any]) -> bool:
    program = program_of(step, candidate)
    if program.exists():
        return True
    program.parent.mkdir(exist_ok=True)
    header = program.with_suffix(".cuh")
    header.write_text(candidate["code"])
    # The header's first line is the command, up to the place of CUTLASS's headers.
    command = shlex.split(candidate["code"].splitlines()[0])[1:-1]
    command += [str(HERE / "cutlass"), f'-DEMITTED_HEADER="{header.resolve()}"', "-Xptxas", "-v"]
    with program.with_suffix(".log").open("w") as log:
        result = subprocess.run(
            [*command, HERE / "emitted_main.cu", "-o", program], stderr=log, check=False
        )
    print(candidate["kernel"], "built" if result.returncode == 0 else f"failed: see {log.name}")
    return result.returncode == 0


def measure(step: Step, candidate: dict[str, Any], shape: tuple[int, int, int]) -> Cells:
    program = program_of(step, candidate)
    sizes = [step.device.partition(":")[2] or "0", *map(str, shape)]
    runtime_ms = subprocess.check_output([program, *sizes], text=True, timeout=30)
    log = program.with_suffix(".log").read_text()
    spills = any("spill" in line and " 0 bytes spill st" not in line for line in log.splitlines())
    return {"runtime_ms": float(runtime_ms), "x_spills": int(spills)}


def main() -> None:
    step = Step()
    if sys.argv[4] == "build":
        memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        jobs = min(len(os.sched_getaffinity(0)) - 2, int(memory_bytes / BYTES_FOR_A_BUILD))
        with ThreadPoolExecutor(max(1, jobs)) as pool:
            built = list(pool.map(functools.partial(build, step), candidates(step)))
        sys.exit(0 if built and all(built) else 1)
    for candidate in candidates(step):
        names = ("dtype", "kernel", "layout", "tile_m", "tile_n", "tile_k", "stages")
        for shape in SHAPES:
            step.record(
                "emitted.csv",
                {name: candidate[name] for name in names} | dict(zip("mnk", shape, strict=True)),
                functools.partial(measure, step, candidate, shape),
            )
    step.finish()


if __name__ == "__main__":
    main()
