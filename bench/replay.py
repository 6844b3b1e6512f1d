"""Times the replay of a log of requests beside AISimulate's, and beside a shorter log's.

Usage: replay.py BUILD_FOLDER DATA_FOLDER AISIMULATE
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from compare import Bench

REQUESTS = 100_000
RATE_PER_S = 10


def write_log(path: Path, count: int) -> Path:
    """Like the kind `chat`, in Mooncake's format, with no prefix repeated."""
    draw = np.random.default_rng(0)
    times_ms = np.cumsum(draw.exponential(1000 / RATE_PER_S, count)).astype(int)
    prompts = np.clip(draw.lognormal(6.7, 0.76, count), 1, 8000).astype(int)
    answers = np.clip(draw.lognormal(5.4, 0.6, count), 2, 1000).astype(int)
    with path.open("w") as log:
        for at, (time_ms, prompt, answer) in enumerate(
            zip(times_ms, prompts, answers, strict=True)
        ):
            blocks = list(range(16 * at, 16 * at + (prompt + 511) // 512))
            log.write(
                f'{{"timestamp": {time_ms}, "input_length": {prompt}, '
                f'"output_length": {answer}, "hash_ids": {blocks}}}\n'
            )
    return path


def rival_replay(bench: Bench, rival: Path, log: Path) -> tuple[float, float]:
    config = {
        "traffic": {
            "source": {"type": "trace", "paths": [str(log)], "block_size": 512},
            "load": {"type": "trace_timestamps"},
        },
        "engine": {
            "mode": "aggregated",
            "model": "meta-llama/Meta-Llama-3.1-8B",
            "hardware": "h100_sxm",
            "backend": "vllm",
            "workers": {"aggregated": {}},
        },
    }
    path = bench.scratch / "rival.yaml"
    path.write_text(json.dumps(config))
    output = ["--output-dir", bench.scratch / "rival", "--overwrite"]
    return bench.command(rival, "predict", "--config", path, *output, runs=1)


def main() -> None:
    build, data, rival = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(build, data, Path(scratch))
        few, usual, long = (
            write_log(bench.scratch / f"{count}.jsonl", count)
            for count in (10, REQUESTS, 10 * REQUESTS)
        )
        # Its start, and its reading of its tables, are no part of a replay.
        start_s, start_mb = rival_replay(bench, rival, few)
        print("| Replay | gemmcast | Its memory beyond the log | AISimulate | Ratio of rates |")
        print("|---|---|---|---|--:|")
        for log, count in ((usual, REQUESTS), (long, 10 * REQUESTS)):
            ours = bench.ours("replay", log)
            rival_s, rival_mb = rival_replay(bench, rival, log)
            print(
                f"| {count:,} requests | {ours['seconds']:.3g} s | {ours['grown_mb']:.0f} MB "
                f"| {rival_s - start_s:.3g} s, {rival_mb - start_mb:.0f} MB "
                f"| **{(rival_s - start_s) / ours['seconds']:.0f}x** |"
            )


if __name__ == "__main__":
    main()
