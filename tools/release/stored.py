"""One small file of each kind that users store, from made-up rows and our own measurements."""

import gzip
import json
import random
from collections.abc import Callable
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/amd-epyc-2-cores.csv.gz"


def _made_up_rows(device: str, count: int, tflops: float, has_power: bool) -> str:
    draw = random.Random(count)
    lines = ["device,kernel,regime,m,n,k,tile_m,tile_n,runtime_ms,power_w"]
    for row in range(count):
        m, n, k = (64 * round(2 ** (7 * draw.random())) for _ in range(3))
        kernel, tile = ("triton", 64 << row % 2) if row % 3 == 0 else ("", "")
        runtime_ms = (0.004 + 2e-9 * m * n * k / tflops + 4e-9 * n * k) * (1 + draw.random() / 9)
        power = f"{120 + 150 * runtime_ms / (runtime_ms + 0.05):.1f}" if has_power else ""
        regime = "sustained" if has_power else "burst"
        lines.append(
            f"{device},{kernel},{regime},{m},{n},{k},{tile},{tile},{runtime_ms:.5f},{power}"
        )
    return "\n".join(lines) + "\n"


def write_stored_files(folder: Path, run: Callable[[str], str]) -> None:
    device = {"device": "lab-gpu", "base": "a40", "memory_gb_s": 800, "tdp_w": 280}
    example = (
        gzip.decompress(EXAMPLE.read_bytes()).decode().replace("amd-epyc-f25m17-2c", "lab-cpu")
    )
    texts = {
        "device.json": json.dumps(device),
        "rows.csv": _made_up_rows("a40", 36, 90, False),
        "own.csv": _made_up_rows("lab-gpu", 24, 70, False),
        "power.csv": _made_up_rows("a40", 30, 80, True),
        "cpu.csv": "".join(example.splitlines(keepends=True)[:60]),
        "timings.csv": "network,batch,latency_ms\nresnet50,1,4\nresnet50,64,11\nbert_base,8,6\n",
        "served.csv": "config,device,engine,tensor,concurrency,tpot_ms\n"
        "llama-3.1-8b,h100-sxm,vllm,1,8,12\nllama-3.1-8b,h100-sxm,vllm,1,64,24\n"
        "llama-3.1-70b,h100-sxm,vllm,4,16,30\n",
        "trainings.csv": "config,device,framework,gpus,shard,sequence,global_batch,tokens_per_s\n"
        "llama-3.1-8b,h100-sxm,torchtitan,8,full,4096,16,38000\n"
        "llama-3.1-8b,h100-sxm,torchtitan,16,full,4096,32,72000\n",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    for line in [
        "train rows.csv -o trained.model",
        "calibrate own.csv --device-file device.json --model trained.model -o calibrated.model",
        "train power.csv -o power.model",
        "train few.csv --preset paper -o paper.model",
        "train cpu.csv -o cpu.model",
        "calibrate timings.csv served.csv trainings.csv --device a40 -o jobs.model",
    ]:
        (folder / "few.csv").write_text("\n".join(texts["power.csv"].splitlines()[:7]))
        run(line)
    for name in ("own.csv", "power.csv", "cpu.csv", "few.csv"):
        (folder / name).unlink()
    run("measure 8x8x8 16x16x16 --device host -o measured.csv")
    for name, line in {
        "device.csv": "devices device.json --format csv",
        "workload.json": "network gpt2 --show workload",
    }.items():
        (folder / name).write_text(run(line))
