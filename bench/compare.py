"""Times gemmcast beside LightGBM and scikit-learn on one thread, and prints a Markdown table.

Usage: compare.py BUILD_FOLDER DATA_FOLDER
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import sklearn
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

STREAMED_ROWS = 300_000
Array = NDArray[Any]


@dataclass
class Bench:
    build: Path
    data: Path
    scratch: Path

    def read(self, name: str) -> pd.DataFrame:
        return pd.read_csv(self.data / "gemm" / f"{name}.csv.gz", low_memory=False)

    def write(self, name: str, table: pd.DataFrame) -> Path:
        path = self.scratch / f"{name}.csv"
        table.to_csv(path, index=False)
        return path

    def ours(self, *words: object) -> dict[str, float]:
        command = [str(word) for word in (self.build / "gemmcast-bench", *words)]
        figures: dict[str, float] = json.loads(subprocess.check_output(command))
        return figures

    def program(self, *words: object, runs: int = 3, status: int = 0) -> tuple[float, float]:
        return self.command(self.build / "gemmcast", *words, runs=runs, status=status)

    def command(self, *words: object, runs: int = 3, status: int = 0) -> tuple[float, float]:
        """Seconds and peak megabytes of the whole command, with its output going to a file."""
        memory = self.scratch / "memory"
        command = [str(word) for word in ("/usr/bin/time", "-q", "-f", "%M", "-o", memory, *words)]

        def run() -> None:
            with (self.scratch / "output").open("w") as output:
                result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, check=False)
            if result.returncode != status:
                raise RuntimeError(f"{words} gave {result.returncode}: {result.stderr[-500:]!r}")

        return best_seconds(run, runs), int(memory.read_text()) / 1000


def best_seconds(work: Callable[[], object], runs: int = 3) -> float:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def paper_features(rows: pd.DataFrame) -> pd.DataFrame:
    features = rows[["m", "n", "k"]].astype(float)
    for axis in "mnk":
        features[f"block_{axis}"] = rows.get(f"x_requested_block_{axis}", 128)
    m, n, k = features.m, features.n, features.k
    features["flops"] = 2 * m * n * k
    features["bytes"] = 4 * (m * k + k * n + m * n)
    features["intensity"] = features["flops"] / features["bytes"]
    return features


def fit_paper_pipeline(bench: Bench) -> Pipeline:
    rows = bench.read("gpperf-cutlass").dropna(subset="x_power_after_w")
    features = paper_features(rows)
    runtime, power = rows.runtime_ms, rows.x_power_after_w
    targets = np.c_[runtime, power, runtime * power, features["flops"] / runtime]
    forests = MultiOutputRegressor(RandomForestRegressor(100, max_depth=6, random_state=0))
    return Pipeline([("scale", StandardScaler()), ("forests", forests)]).fit(features, targets)


def line(what: str, ours: str, rival: str, ratio: float) -> str:
    return f"| {what} | {ours} | {rival} | **{ratio:,.{0 if ratio >= 100 else 1}f}x** |"


def lightgbm_as_accurate(
    training: tuple[Array, Array], test: tuple[Array, Array], squared_error: float
) -> Iterator[tuple[float, float, str]]:
    """Seconds, error and shape of the fewest trees that reach the error, for several settings."""
    for leaves, rate in itertools.product((64, 256, 1024, 4096), (0.1, 0.3, 0.6)):
        settings = {"num_leaves": leaves, "learning_rate": rate, "min_data_in_leaf": 5}
        booster = lightgbm.Booster(
            {**settings, "num_threads": 1, "verbose": -1, "metric": "l2"},
            rows := lightgbm.Dataset(*training),
        )
        booster.add_valid(rows.create_valid(*test), "test")
        for trees in range(1, 1000):
            booster.update()
            if (error := booster.eval_valid()[0][2]) <= squared_error:
                seconds = best_seconds(partial(booster.predict, test[0], num_threads=1))
                yield seconds, error, f"{trees} trees of {leaves} leaves"
                break


def compare_forests(bench: Bench, rows: pd.DataFrame) -> list[str]:
    table = paper_features(rows).filter(regex="^(?!block)")
    table["device"] = rows.device.astype("category").cat.codes
    table["dtype"] = rows.dtype.astype("category").cat.codes
    table["y0"] = np.log(rows.runtime_ms)
    table = table.sample(frac=1, random_state=0).astype("float32")
    training, test = table[:100_000], table[100_000:200_000]
    files = bench.write("training", training), bench.write("test", test)
    x, y = training.drop(columns="y0").to_numpy(), training.y0.to_numpy()
    test_x, test_y = test.drop(columns="y0").to_numpy(), test.y0.to_numpy()

    def with_error(seconds: float, squared_error: float) -> str:
        return f"{seconds:.3g} s (log RMSE {np.sqrt(squared_error):.4f})"

    lines = []
    trees, depth, learning_rate = 128, 8, 0.5
    ours = bench.ours("boosted", *files, trees, depth, learning_rate)
    rivals = lightgbm_as_accurate((x, y), (test_x, test_y), ours["mean_squared_error"])
    rival_s, rival_error, shape = min(rivals)
    lines.append(
        line(
            f"Inference at equal accuracy: {trees} trees of {2**depth} leaves, {len(test):,} rows",
            with_error(ours["predict_s"], ours["mean_squared_error"]),
            f"LightGBM {lightgbm.__version__}, {shape}: {with_error(rival_s, rival_error)}",
            rival_s / ours["predict_s"],
        )
    )
    for depth, described in ((6, "of depth 6"), (64, "grown in full")):
        ours = bench.ours("bagged", *files, 100, depth)
        start = time.perf_counter()
        forest = RandomForestRegressor(100, max_depth=depth, random_state=0).fit(x, y)
        rival_s = time.perf_counter() - start
        rival_error = float(np.mean((forest.predict(test_x) - test_y) ** 2))
        lines.append(
            line(
                f"Fitting a random forest: 100 trees {described}, {len(training):,} rows",
                with_error(ours["fit_s"], ours["mean_squared_error"]),
                f"scikit-learn {sklearn.__version__}: {with_error(rival_s, rival_error)}",
                rival_s / ours["fit_s"],
            )
        )
    return lines


def compare_predictions(bench: Bench, rows: pd.DataFrame) -> list[str]:
    pipeline = fit_paper_pipeline(bench)
    one_device = rows[(rows.device == "h200-sxm") & (rows.dtype == "bf16")]
    call_s = bench.ours("predict", bench.write("calls", one_device.sample(frac=1, random_state=0)))[
        "call_s"
    ]
    one_row = paper_features(rows[:1])
    rival_call_s = best_seconds(lambda: pipeline.predict(one_row), runs=30)

    streamed = rows.sample(STREAMED_ROWS, random_state=0)
    stream_s, _ = bench.program("predict", "--input", bench.write("streamed", streamed))
    features = paper_features(streamed)
    rival_stream_s = best_seconds(lambda: pipeline.predict(features))
    return [
        line(
            "One whole prediction",
            f"{call_s * 1e6:.3g} µs",
            f"the paper's pipeline: {rival_call_s * 1e3:.3g} ms",
            rival_call_s / call_s,
        ),
        line(
            f"`predict --input`, {STREAMED_ROWS:,} shuffled rows, files included",
            f"{stream_s:.3g} s",
            f"the paper's pipeline, in memory: {rival_stream_s:.3g} s",
            rival_stream_s / stream_s,
        ),
    ]


def measure_scaling(bench: Bench, rows: pd.DataFrame) -> list[str]:
    start_s, start_mb = bench.program("predict", "4096x11008x4096", "--device", "h100-sxm")
    lines = [f"| `predict`, one shape | {start_s:.3g} s | {start_mb:.0f} MB |"]
    for count in (STREAMED_ROWS // 10, STREAMED_ROWS):
        path = bench.write("part", rows.sample(count, random_state=0))
        seconds, megabytes = bench.program("predict", "--input", path)
        lines.append(
            f"| `predict --input`, {count:,} rows | {seconds:.3g} s | {megabytes:.0f} MB |"
        )
    last_s = None
    for count in (STREAMED_ROWS // 100, STREAMED_ROWS // 10, STREAMED_ROWS):
        path = bench.write("part", rows.sample(count, random_state=0))
        seconds, megabytes = bench.program(
            "train", path, "--threads", 1, "-o", bench.scratch / "model", runs=1
        )
        growth = f", {seconds / last_s:.1f}x the line above" if last_s else ""
        lines.append(f"| `train`, {count:,} rows | {seconds:.3g} s{growth} | {megabytes:.0f} MB |")
        last_s = seconds
    return lines


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((text.split(":")[1].strip() for text in lines if "model name" in text), "unknown")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch))
        rows = bench.read("aiconfigurator")
        print(f"Processor: {processor_name()}.\n")
        print("| Work | gemmcast | Rival | Quicker by |\n|---|---|---|--:|")
        print(*compare_forests(bench, rows), *compare_predictions(bench, rows), sep="\n")
        print("\n| Command | Time | Peak memory |\n|---|---|--:|")
        print(*measure_scaling(bench, rows), sep="\n")


if __name__ == "__main__":
    main()
