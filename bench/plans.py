"""Times the planners' searches, beside aiconfigurator's and beside smaller ones.

Usage: plans.py BUILD_FOLDER DATA_FOLDER AICONFIGURATOR
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from compare import Bench, best_seconds


def main() -> None:
    build, data, rival = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(build, data, Path(scratch))
        goal = ["--ttft", "2000", "--tpot", "50"]

        def serving_s(gpus: int) -> float:
            plan = [
                "plan",
                "serving",
                data / "llm/configs/deepseek-v3.json",
                "--device",
                "h200-sxm",
            ]
            load = ["--engine", "trtllm", "--input-tokens", 4000, "--output-tokens", 1000]
            return bench.program(*plan, *load, *goal, "--gpus", gpus)[0]

        def training_s(gpus: int) -> float:
            plan = ["plan", "training", "llama-3.1-405b", "--device", "b200", "--sequence", 8192]
            return bench.program(*plan, "--global-batch", 2048, "--gpus", gpus)[0]

        command = [str(rival), "cli", "default", "--model-path", "deepseek-ai/DeepSeek-V3", *goal]
        command += ["--system", "h200_sxm", "--total-gpus", "32", "--isl", "4000", "--osl", "1000"]
        rival_s = best_seconds(
            lambda: subprocess.run(command, cwd=scratch, capture_output=True, check=True), 1
        )
        ours_s = serving_s(32)
        print("| Search | Time | Beside | Ratio |\n|---|---|---|--:|")
        for title, took_s, other, other_s in (
            ("Serving DeepSeek-V3 on 32 H200s", ours_s, "aiconfigurator 0.12.0", rival_s),
            ("… on 320", serving_s(320), "On 32", ours_s),
            ("Training Llama-405B on 16,384 B200s", training_s(16384), "On 64", training_s(64)),
        ):
            ratio = (
                f"{took_s / other_s:.1f}x" if took_s > other_s / 2 else f"1/{other_s / took_s:.0f}"
            )
            print(f"| {title} | {took_s:.3g} s | {other}: {other_s:.3g} s | **{ratio}** |")


if __name__ == "__main__":
    main()
