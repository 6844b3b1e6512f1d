"""Runs the Triton configurations that `tune` emits, and the pruning example of docs/python.md."""

import functools
from typing import Any

import torch
import triton
import triton.language as tl

import gemmcast

from .replay import time_replays
from .results import Cells, Step

SHAPES = [
    (4096, 4096, 4096),
    (1024, 1024, 1024),
    (128, 8192, 4096),
    (16, 4096, 4096),
    (8192, 768, 3072),
    (512, 512, 8192),
]
BLOCKS = ("BLOCK_M", "BLOCK_N", "BLOCK_K")


@triton.jit  # type: ignore[untyped-decorator]
def matmul_kernel(  # type: ignore[no-untyped-def]
    a,
    b,
    c,
    M,
    N,
    K,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP_M: tl.constexpr,
):
    """In the layout tn. Triton reads annotations as the types of its own arguments."""
    tiles_in_group = GROUP_M * tl.cdiv(N, BLOCK_N)
    first_tile_m = tl.program_id(0) // tiles_in_group * GROUP_M
    group_height = min(tl.cdiv(M, BLOCK_M) - first_tile_m, GROUP_M)
    place = tl.program_id(0) % tiles_in_group
    rows = (first_tile_m + place % group_height) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = place // group_height * BLOCK_N + tl.arange(0, BLOCK_N)
    depths = tl.arange(0, BLOCK_K)
    a_tile = a + (rows % M)[:, None] * K + depths[None, :]
    b_tile = b + (columns % N)[None, :] * K + depths[:, None]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    # K is a multiple of every BLOCK_K.
    for depth in range(0, K, BLOCK_K):
        sums = tl.dot(tl.load(a_tile + depth), tl.load(b_tile + depth), sums)
    inside = (rows < M)[:, None] & (columns < N)[None, :]
    tl.store(c + rows[:, None] * N + columns[None, :], sums.to(tl.bfloat16), inside)


def ranked(step: Step, m: int, n: int, k: int, **options: Any) -> list[gemmcast.Candidate]:
    return gemmcast.tune(
        m, n, k, device=step.device_name, dtype="bf16", kernel="triton", wide=True, **options
    )


def emitted_config(candidate: gemmcast.Candidate) -> Any:
    names: dict[str, Any] = {}
    exec(candidate["code"], names)
    return names["configs"][0]


def measure(kernel: Any, shape: tuple[int, int, int], **settings: Any) -> Cells:
    m, n, k = shape
    a, b, c = (
        torch.empty(sizes, dtype=torch.bfloat16, device="cuda").uniform_(-1, 1)
        for sizes in [(m, k), (n, k), (m, n)]
    )

    def grid(meta: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, meta["BLOCK_M"]) * triton.cdiv(n, meta["BLOCK_N"]),)

    launch = functools.partial(kernel[grid], a, b, c, m, n, k, **settings)
    launch()
    torch.testing.assert_close(c.float(), a.float() @ b.float().T, rtol=0.02, atol=0.1)
    return time_replays(launch)


def measure_pruned(step: Step, shape: tuple[int, int, int]) -> Cells:
    def keep_best(configs: list[Any], named_args: dict[str, Any], **kwargs: Any) -> list[Any]:
        sizes = named_args | kwargs
        times_ms = {
            (c.tile_m, c.tile_n, c.tile_k, c.stages, c.warps): c.runtime_ms
            for c in ranked(step, sizes["M"], sizes["N"], sizes["K"])
        }

        def predicted_ms(config: Any) -> float:
            tile = [config.kwargs[name] for name in BLOCKS]
            return times_ms.get((*tile, config.num_stages, config.num_warps), float("inf"))

        return sorted(configs, key=predicted_ms)[:3]

    configs = [emitted_config(each) for each in ranked(step, *shape, emit="triton", top=100)]
    tuned = triton.autotune(
        configs, key=["M", "N", "K"], prune_configs_by={"early_config_prune": keep_best}
    )(matmul_kernel)
    timing = measure(tuned, shape)
    tile = "x".join(str(tuned.best_config.kwargs[name]) for name in BLOCKS)
    return {"x_tile": tile, "x_configs_timed": len(tuned.configs_timings), **timing}


def main() -> None:
    step = Step()
    torch.cuda.set_device(step.device)
    for shape in SHAPES:
        problem = {"dtype": "bf16", "kernel": "triton", **dict(zip("mnk", shape, strict=True))}
        step.record("triton-pruned.csv", problem, functools.partial(measure_pruned, step, shape))
        for candidate in ranked(step, *shape, emit="triton", top=100):
            names = ("tile_m", "tile_n", "tile_k", "stages", "p_warps")
            settings = emitted_config(candidate).all_kwargs()
            step.record(
                "triton.csv",
                problem | {name: candidate[name] for name in names},
                functools.partial(measure, matmul_kernel, shape, **settings),
            )
    step.finish()


if __name__ == "__main__":
    main()
