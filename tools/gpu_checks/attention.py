"""Times PyTorch's fused attention: prefill, decode, encoders and the backward pass."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from .replay import time_calls, time_replays
from .results import Cells, Step

KERNELS = {"sdpa-flash": SDPBackend.FLASH_ATTENTION, "sdpa-cudnn": SDPBackend.CUDNN_ATTENTION}


@dataclass(frozen=True)
class Attention:
    batch: int
    queries: int
    keys: int
    heads: int = 32
    kv_heads: int = 8
    head_dim: int = 128
    causal: int = 1
    backward: int = 0
    regime: str = "burst"


def problems() -> Iterator[Attention]:
    for heads in [(32, 8, 128), (12, 12, 64)]:
        for batch, tokens in [(1, 512), (1, 2048), (1, 8192), (16, 512), (8, 2048)]:
            yield Attention(batch, tokens, tokens, *heads)
            yield Attention(batch, tokens, tokens, *heads, causal=0)
        for batch, keys in itertools.product([1, 16, 128], [512, 4096, 16384]):
            yield Attention(batch, 1, keys, *heads, causal=0)
        # Large enough for the host to keep ahead.
        for batch, tokens in [(2, 8192), (16, 2048), (64, 512)]:
            yield Attention(batch, tokens, tokens, *heads, backward=1)
    yield Attention(8, 2048, 2048, regime="sustained")
    yield Attention(16, 1, 4096, causal=0, regime="sustained")


def measure(problem: Attention, kernel: str, device: str) -> Cells:
    def operand(heads: int, tokens: int) -> torch.Tensor:
        shape = (problem.batch, heads, tokens, problem.head_dim)
        values = torch.empty(shape, dtype=torch.bfloat16, device=device).uniform_(-1, 1)
        return values.requires_grad_(bool(problem.backward))

    inputs = [operand(problem.heads, problem.queries)]
    inputs += [operand(problem.kv_heads, problem.keys) for _ in range(2)]
    attend = functools.partial(
        scaled_dot_product_attention,
        *inputs,
        is_causal=bool(problem.causal),
        enable_gqa=problem.heads != problem.kv_heads,
    )
    with sdpa_kernel(KERNELS[kernel]):
        if not problem.backward:
            return time_replays(attend, problem.regime)
        output = attend()
        slope = torch.rand_like(output)
        return time_calls(lambda: torch.autograd.grad(output, inputs, slope, retain_graph=True))


def main() -> None:
    step = Step()
    torch.cuda.set_device(step.device)
    for problem, kernel in itertools.product(problems(), KERNELS):
        key = {"op": "attention", "dtype": "bf16", "kernel": kernel, **asdict(problem)}
        step.record("attention.csv", key, functools.partial(measure, problem, kernel, step.device))
    step.finish()


if __name__ == "__main__":
    main()
