"""Times the reading of large inputs, and the refusal of those past a limit.

Usage: inputs.py BUILD_FOLDER DATA_FOLDER
"""

import gzip
import json
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from compare import Bench

LOAD_JSON = "import json, sys; json.load(open(sys.argv[1]))"


def write_trace(bench: Bench, copies: int) -> Path:
    """A real trace, with its steps repeated at later times and under new ids."""
    source = bench.data / "../formats/pytorch-profiler/training_a100_nccl.json.gz"
    text = gzip.decompress(source.read_bytes()).decode()
    start, end = text.index("[", text.index('"traceEvents"')) + 1, text.rindex("]")
    pieces = re.split(r'("(?:ts|id|correlation|[Ee]xternal id)": )(\d+)', text[start:end])
    numbers = [int(number) for number in pieces[2::3]]
    path = bench.scratch / "trace.json"
    with path.open("w") as file:
        for copy in range(copies):
            pieces[2::3] = [str(number + copy * 100_000_000) for number in numbers]
            file.write(("," if copy else text[:start]) + "".join(pieces))
        file.write(text[end:])
    return path


def print_traces(bench: Bench) -> None:
    print("| Trace | `trace` | Python's `json.load` alone | Quicker by | Share of its memory |")
    print("|---|---|---|--:|--:|")
    for copies in (1, 10):
        path = write_trace(bench, copies)
        ours_s, ours_mb = bench.program("trace", path)
        rival_s, rival_mb = bench.command(sys.executable, "-c", LOAD_JSON, path)
        print(
            f"| {path.stat().st_size / 1e6:.0f} MB | {ours_s:.3g} s, {ours_mb:.0f} MB "
            f"| {rival_s:.3g} s, {rival_mb:.0f} MB "
            f"| **{rival_s / ours_s:.1f}x** | **{ours_mb / rival_mb:.0%}** |"
        )


def shapes(count: int) -> list[dict[str, int]]:
    return [{"m": 8 + at % 4096, "n": 4096 + at // 4096 * 64, "k": 4096} for at in range(count)]


def as_table(rows: list[dict[str, int]]) -> str:
    return "\n".join(",".join(map(str, cells)) for cells in [rows[0], *map(dict.values, rows)])


def timed_table(count: int) -> str:
    return as_table([row | {"us": 30 + row["m"] // 4} for row in shapes(count)])


def attention_table(count: int) -> str:
    lines = (f"attention,{8 + at},32,8,128\n" for at in range(count))
    return "op,keys,heads,kv_heads,head_dim\n" + "".join(lines)


def print_growth(bench: Bench) -> None:
    cases: list[tuple[str, str, int, Callable[[int], str]]] = [
        ("predict --input", "a JSON array", 200_000, lambda count: json.dumps(shapes(count))),
        (
            "predict --input",
            "JSON Lines",
            200_000,
            lambda count: "\n".join(map(json.dumps, shapes(count))),
        ),
        ("predict --input", "attention", 200_000, attention_table),
        ("tune --top 1", "shapes", 5_000, lambda count: as_table(shapes(count))),
        ("network", "shapes", 50_000, lambda count: as_table(shapes(count))),
        ("report", "timings", 200_000, timed_table),
    ]
    print("\n| Work | Cost | A tenth of it | Ratio |\n|---|---|---|--:|")
    path = bench.scratch / "rows"
    for command, kind, count, text_of in cases:
        costs = []
        for rows in (count, count // 10):
            path.write_text(text_of(rows))
            costs.append(bench.program(*command.split(), path, "--device", "h100-sxm"))
        (large_s, large_mb), (small_s, small_mb) = costs
        print(
            f"| `{command}`, {count:,} rows of {kind} | {large_s:.3g} s, {large_mb:.0f} MB "
            f"| {small_s:.3g} s, {small_mb:.0f} MB | **{large_s / small_s:.1f}x** |"
        )


def print_refusals(bench: Bench) -> None:
    filler = "1" * 200_000_000
    counts = ",".join(map(str, range(1, 301)))
    cases = [
        ("a line of 200 MB", "predict --input FILE", "m,n,k\n" + filler),
        ("JSON nested a million deep", "predict --input FILE", '[{"m": ' + "[" * 1_000_000),
        ("a `config.json` of 200 MB", "plan serving FILE", '{"model_type": "' + filler),
        ("an event of 200 MB", "trace FILE", '{"traceEvents": [{"name": "' + filler),
        ("200,000 shapes", "tune FILE", as_table(shapes(200_000))),
        ("90,000 runs", f"compare resnet18 --batch {counts} --gpus {counts}", ""),
        (
            "a search of 300 limits",
            "plan serving llama-3.1-8b --power-limit " + ",".join(map(str, range(300, 600))),
            "",
        ),
        ("a search of a billion GPUs", "plan training llama-3.1-8b --gpus 1000000000", ""),
    ]
    answer_s, _ = bench.program("predict", "64x64x64", "--device", "h100-sxm")
    print("\n| Refusal | Cost | Over one `predict` |\n|---|---|--:|")
    path = bench.scratch / "excess"
    for title, command, text in cases:
        path.write_text(text)
        words = [path if word == "FILE" else word for word in command.split()]
        took_s, peak_mb = bench.program(*words, "--device", "h100-sxm", status=2)
        print(
            f"| `{words[0]}`, {title} | {took_s:.3g} s, {peak_mb:.0f} MB "
            f"| **{took_s / answer_s:.1f}x** |"
        )


def main() -> None:
    build, data = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(build, data, Path(scratch))
        print_traces(bench)
        print_growth(bench)
        print_refusals(bench)


if __name__ == "__main__":
    main()
