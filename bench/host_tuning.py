"""Holds `tune --verify 5` against an exhaustive sweep of `blocked`, and prints a Markdown table.

Usage: host_tuning.py PROGRAM FOLDER
"""

import random
import statistics
import sys
from pathlib import Path

from host_accuracy import Row, run

CONFIGURATION = ("tile_m", "tile_n", "tile_k", "p_mr", "p_nr")
SWEEPS = 3


def configuration(row: Row) -> tuple[str, ...]:
    return tuple(row.get(column, "") for column in CONFIGURATION)


def sweep(candidates: list[Row], folder: Path, name: str) -> dict[tuple[str, ...], float]:
    """Each candidate's best time over several shuffled passes, as the machine's speed drifts."""
    columns = ("kernel", "m", "n", "k", *CONFIGURATION)
    plan = folder / f"{name}.csv"
    lines = [columns, *([row[column] for column in columns] for row in candidates)]
    plan.write_text("".join(",".join(line) + "\n" for line in lines))
    times: dict[tuple[str, ...], float] = {}
    for seed in range(SWEEPS):
        options = ("--device", "host", "--point-budget", "50ms", "--seed", seed)
        for row in run("measure", "--input", plan, *options):
            key = configuration(row)
            times[key] = min(times.get(key, float("inf")), float(row["runtime_ms"]))
    return times


def main() -> None:
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    draw = random.Random(7)
    shares: dict[str, list[float]] = {
        "`--verify 5`": [],
        "The first prediction": [],
        "The median candidate": [],
    }
    for _ in range(20):
        shape = "x".join(str(round(2 ** draw.uniform(6, 10.7))) for _ in "mnk")
        request = ("tune", shape, "--device", "host", "--kernel", "blocked")
        candidates = run(*request)
        verified = run(*request, "--verify", 5)[0]
        times = sweep(candidates, folder, shape)
        chosen = (
            times[configuration(verified)],
            times[configuration(candidates[0])],
            statistics.median(times.values()),
        )
        for values, time_ms in zip(shares.values(), chosen, strict=True):
            values.append(min(times.values()) / time_ms)
    print("| Choice, on 20 shapes | Share of the best | Worst |\n|---|--:|--:|")
    for name, values in shares.items():
        share = statistics.geometric_mean(values)
        print(f"| {name} | {share:.3f} | {min(values):.2f} |")


if __name__ == "__main__":
    main()
