"""Calibrates this CPU, predicts shapes that were not measured, and prints a Markdown table.

Usage: host_accuracy.py PROGRAM FOLDER
The measurements are kept in FOLDER, and those that are there already are not taken again.
"""

import csv
import io
import random
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

Row = dict[str, str]
SIZES: dict[str, Callable[[random.Random], int]] = {
    "Each size uniform from 32 to 2048": lambda draw: draw.randint(32, 2048),
    "Each size log-uniform from 16 to 2896": lambda draw: round(2 ** draw.uniform(4, 11.5)),
}


def run(*words: object) -> list[Row]:
    command = [sys.argv[1], *(str(word) for word in words), "--format", "csv"]
    return list(csv.DictReader(io.StringIO(subprocess.check_output(command, text=True))))


def error_pct(estimate: str, truth: str) -> float:
    return 100 * abs(float(estimate) / float(truth) - 1)


def compare(title: str, folder: Path, seed: int, model: Path) -> str:
    draw = random.Random(seed)
    shapes = folder / f"shapes-{seed}.csv"
    lines = (
        ",".join([*(str(SIZES[title](draw)) for _ in "mnk"), draw.choice(["blas", "blocked"])])
        for _ in range(100)
    )
    shapes.write_text("\n".join(["m,n,k,kernel", *lines]) + "\n")
    first, second = (folder / f"fresh-{seed}-{turn}.csv" for turn in (1, 2))
    once, again = (
        run("measure", "--input", shapes, "--device", "host", "-o", path)
        for path in (first, second)
    )
    rows = run("predict", "--input", first, "--model", model)
    errors = [error_pct(row["pred_runtime_ms"], row["runtime_ms"]) for row in rows]
    repeats = [
        error_pct(b["runtime_ms"], a["runtime_ms"]) for a, b in zip(once, again, strict=True)
    ]
    covered = sum(
        float(row["pred_runtime_lo_ms"])
        <= float(row["runtime_ms"])
        <= float(row["pred_runtime_hi_ms"])
        for row in rows
    )
    median, noise = statistics.median(errors), statistics.median(repeats)
    return (
        f"| {title} | **{median:.1f}%** | {statistics.mean(errors):.1f}% | {covered}% "
        f"| {noise:.1f}% |"
    )


def main() -> None:
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    calibration, model = folder / "calibration.csv", folder / "host.model"
    rows = run("measure", "--preset", "calibration", "--device", "host", "-o", calibration)
    run("train", calibration, "-o", model)
    print(
        f"`{rows[0]['device']}` ({rows[0]['x_libraries']}), calibrated on {len(rows):,} points.\n"
    )
    print(
        "| 100 fresh shapes | Median error | Mean | In 90% interval | Two measurements differ by |"
    )
    print("|---|--:|--:|--:|--:|")
    for seed, title in enumerate(SIZES, start=101):
        print(compare(title, folder, seed, model))


if __name__ == "__main__":
    main()
