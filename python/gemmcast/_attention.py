"""Times PyTorch's fused attention, as rows for `calibrate`."""

import csv
import pathlib
import random
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, fields

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention

from . import _timing
from ._core import InputError
from ._model import Path

_CALLS_IN_A_GRAPH = 10


@dataclass(frozen=True)
class Attention:
    """The measurement file's columns. `keys` includes the queries."""

    batch: int
    queries: int
    keys: int
    heads: int = 32
    kv_heads: int = 8
    head_dim: int = 128
    causal: int = 1
    backward: int = 0


_COLUMNS = ["op", "device", "dtype", *(field.name for field in fields(Attention))]
_RESULTS = ["runtime_ms", "x_stderr_ms"]


def _random_shapes(draw: random.Random, on_gpu: bool) -> Iterator[Attention]:
    """Prefill, chunks, decoding, encoders and the backward pass, in turn."""
    most_scores = 2**33 if on_gpu else 2**25
    while True:
        for kind in ("prefill", "decode", "chunk", "decode", "encoder", "backward"):
            heads, kv_heads, head_dim = draw.choice([(32, 8, 128), (8, 1, 128), (16, 16, 64)])
            batch, keys = (round(2 ** draw.uniform(*span)) for span in ((0, 6), (6, 14)))
            queries = {"decode": 1, "chunk": keys // 8}.get(kind, keys)
            batch = min(batch, most_scores // (heads * keys * max(queries, 128)))
            if batch > 0:
                switches = int(kind != "encoder"), int(kind == "backward")
                yield Attention(batch, queries, keys, heads, kv_heads, head_dim, *switches)


def _call_of(shape: Attention, device: torch.device, dtype: torch.dtype) -> Callable[[], object]:
    def operand(heads: int, tokens: int) -> torch.Tensor:
        values = torch.randn(shape.batch, heads, tokens, shape.head_dim, device=device, dtype=dtype)
        return values.requires_grad_(bool(shape.backward))

    query = operand(shape.heads, shape.queries)
    caches = [operand(shape.kv_heads, shape.keys) for _ in range(2)]
    is_masked = bool(shape.causal) and shape.queries > 1
    mask = causal_lower_right(shape.queries, shape.keys) if is_masked else None

    def attend() -> torch.Tensor:
        is_grouped = shape.heads != shape.kv_heads
        return scaled_dot_product_attention(query, *caches, attn_mask=mask, enable_gqa=is_grouped)

    if shape.backward:
        result = attend()
        slope = torch.randn_like(result)
        return lambda: torch.autograd.grad(result, [query, *caches], slope, retain_graph=True)
    if not shape.causal:
        return attend
    new = operand(shape.kv_heads, shape.queries)

    def write_and_attend() -> torch.Tensor:
        for cache in caches:
            cache[:, :, -shape.queries :] = new
        return attend()

    return write_and_attend


def _time(shape: Attention, device: torch.device, dtype: torch.dtype) -> list[float | str]:
    call = _call_of(shape, device, dtype)
    calls = 1
    on_gpu = device.type == "cuda"
    if on_gpu and not shape.backward:
        # A graph leaves out Python's time, which is longer than a short kernel's.
        call()
        graph, calls = torch.cuda.CUDAGraph(), _CALLS_IN_A_GRAPH
        with torch.cuda.device(device), torch.cuda.graph(graph):
            for _ in range(calls):
                call()
        call = graph.replay
    wait = (lambda: torch.cuda.synchronize(device)) if on_gpu else None
    timing = _timing.measure(call, budget_s=0.2, synchronize=wait)
    return [timing.runtime_ms / calls, timing.stderr_ms / calls if timing.stderr_ms else ""]


def measure_attention(
    output: Path,
    shapes: Iterable[Attention] | None = None,
    *,
    device: str | torch.device | None = None,
    dtype: torch.dtype | None = None,
    budget_s: float = 60,
    seed: int = 0,
) -> int:
    """Adds the rows that `output` lacks, and returns how many.

    Without `shapes`, random ones are timed until the budget ends. The device is the current GPU,
    or else the CPU.
    """
    place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if place.type not in ("cuda", "cpu"):
        raise InputError(f"attention is timed on cuda or cpu, not {place.type}")
    on_gpu = place.type == "cuda"
    dtype = dtype or (torch.float16 if on_gpu else torch.float32)
    name = torch.cuda.get_device_name(place) if on_gpu else "host"
    deadline = time.monotonic() + budget_s
    added = 0
    with pathlib.Path(output).open("a+", newline="", encoding="utf-8") as file:
        file.seek(0)
        rows = list(csv.reader(file))
        if rows and rows[0] != _COLUMNS + _RESULTS:
            raise InputError(f"{output} has other columns than measure_attention writes")
        writer = csv.writer(file, lineterminator="\n")
        if not rows:
            writer.writerow(_COLUMNS + _RESULTS)
        known = {tuple(row[: len(_COLUMNS)]) for row in rows}
        for shape in _random_shapes(random.Random(seed), on_gpu) if shapes is None else shapes:
            if shapes is None and time.monotonic() > deadline:
                break
            sizes = (str(int(size)) for size in asdict(shape).values())
            key = ("attention", name, str(dtype).removeprefix("torch."), *sizes)
            if key not in known:
                writer.writerow([*key, *_time(shape, place, dtype)])
                file.flush()
                known.add(key)
                added += 1
    return added
