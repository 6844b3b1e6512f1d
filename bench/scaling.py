"""Shows how gemmcast's cost grows with its input, as ratios within one run.

Usage: scaling.py BUILD_FOLDER
"""

import datetime
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from compare import Bench, best_seconds

import gemmcast

GIGABYTE = 1_000_000_000


def power_line(number: int) -> str:
    moment = datetime.datetime(2026, 1, 1) + datetime.timedelta(milliseconds=100 * (number // 8))
    time = moment.strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]
    return (
        f"{time}, {number % 8}, NVIDIA H100 80GB HBM3, {300 + number % 397}.25 W, 1980 MHz, 100 %\n"
    )


def call_line(number: int) -> str:
    def operand(rows: int, columns: int) -> str:
        return f"[type=R_16BF rows={rows} cols={columns} ld={rows}]"

    tokens = 1 + number % 500
    return (
        "[2026-01-01 00:00:00][cublasLt][1][Trace][cublasLtMatmul] "
        f"A=0X1 Adesc={operand(4096, 14336)} "
        f"B=0X2 Bdesc={operand(4096, tokens)} C=0X3 Cdesc={operand(14336, tokens)} "
        f"D=0X3 Ddesc={operand(14336, tokens)} computeDesc=[computeType=COMPUTE_32F transa=OP_T] "
        "algo=[algoId=66 tile=MATMUL_TILE_128x128] workSpace=0X0 beta=0 outOfPlace=0 stream=0X0\n"
    )


def log_lines(bench: Bench, title: str, header: str, line_of: Callable[[int], str]) -> str:
    path = bench.scratch / "log"
    figures = []
    number = 0
    with path.open("w") as log:
        log.write(header)
        for size in (GIGABYTE // 10, GIGABYTE):
            while log.tell() < size:
                log.write("".join(map(line_of, range(number, number + 8000))))
                number += 8000
            log.flush()
            figures.append(bench.program("import", path, runs=2))
    (small_s, small_mb), (large_s, large_mb) = figures
    return (
        f"| `import`, a {title} of 1 GB | {large_s:.3g} s, {large_mb:.0f} MB "
        f"| A tenth of it: {small_s:.3g} s, {small_mb:.0f} MB "
        f"| **{large_s / small_s:.1f}x** |"
    )


def python_lines(bench: Bench) -> str:
    m, n, k = np.random.default_rng(0).integers(1, 16384, (3, 300_000))
    frame = pd.DataFrame({"m": m, "n": n, "k": k, "device": "h200", "dtype": "bf16"})
    path = bench.write("shapes", frame.assign(runtime_ms=1))
    works: dict[str, Callable[[], object]] = {
        "NumPy arrays": lambda: gemmcast.predict(m, n, k, device="h200", dtype="bf16"),
        "a pandas frame": lambda: gemmcast.predict(frame),
    }
    # They take turns, as the machine's speed drifts.
    rounds = [
        [bench.ours("batch", path)["batch_s"], *map(best_seconds, works.values())] for _ in range(3)
    ]
    library_s, *python_s = np.min(rounds, axis=0)
    return "\n".join(
        f"| Python: 300,000 rows in {name} | {seconds:.3g} s | C++ batches: {library_s:.3g} s "
        f"| **{library_s / seconds:.0%}** of the rate |"
        for name, seconds in zip(works, python_s, strict=True)
    )


def operation_lines(bench: Bench) -> str:
    sizes = np.random.default_rng(0).integers(1, 16384, (3, 20_000))
    common = {"device": "h200", "dtype": "bf16", "runtime_ms": 1}
    gemms = pd.DataFrame(dict(zip("mnk", sizes, strict=True)) | common)
    attention = {"op": "attention", "keys": sizes[0], "heads": 32, "kv_heads": 8, "head_dim": 128}
    experts = {"op": "experts", "tokens": sizes[0], "hidden": 4096, "intermediate": 1536}
    experts |= {"experts": 128, "active": 8, "routing": "power-law-1.2"}

    def call_us(frame: pd.DataFrame) -> float:
        return 1e6 * float(bench.ours("predict", bench.write("calls", frame))["call_s"])

    gemm_us = call_us(gemms)
    lines = []
    for name, columns in (("attention", attention), ("an expert layer", experts)):
        for title, engine in ((f"One prediction of {name}", "vllm"), ("… for any engine", "")):
            own_us = call_us(pd.DataFrame(columns | common | {"engine": engine}))
            lines.append(
                f"| {title} | {own_us:.3g} µs | Of a GEMM: {gemm_us:.3g} µs "
                f"| **{own_us / gemm_us:.2f}x** |"
            )
    return "\n".join(lines)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(sys.argv[1]), Path(), Path(scratch))
        took = bench.ours("scaling")
        print("| Work | Cost | Beside | Ratio |\n|---|---|---|--:|")
        for title, ours, rival_title, rival in (
            ("Ranking 100 candidates", "ranking_s", "One prediction", "single_s"),
            (
                "Llama-70B: prefill and decode",
                "network_s",
                "Its distinct GEMMs alone",
                "gemms_s",
            ),
            ("… with ten times the layers", "deep_s", "As it is", "network_s"),
            ("Training it on 4,096 GPUs", "gpus_4096_s", "On 8", "gpus_8_s"),
        ):
            print(
                f"| {title} | {took[ours] * 1e6:.3g} µs "
                f"| {rival_title}: {took[rival] * 1e6:.3g} µs "
                f"| **{took[ours] / took[rival]:.3g}x** |"
            )
        all_s, _ = bench.program("compare", "llama_3.1_70b", "--device", "all", "--gpus", 8)
        one_s, _ = bench.program("predict", "4096x4096x4096", "--device", "h100-sxm")
        print(
            f"| `compare` Llama-70B on the whole catalogue | {all_s:.3g} s "
            f"| `predict`, one shape: {one_s:.3g} s | **{all_s / one_s:.1f}x** |"
        )
        print(operation_lines(bench))
        print(python_lines(bench))
        header = "timestamp, index, name, power.draw [W], clocks.sm [MHz], utilization.gpu [%]\n"
        print(log_lines(bench, "power log", header, power_line))
        print(log_lines(bench, "cuBLASLt log", "", call_line))


if __name__ == "__main__":
    main()
