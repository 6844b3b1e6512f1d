"""Device time of PyTorch work, without the host's cost of launching it."""

from collections.abc import Callable

import torch

import gemmcast.torch

from .results import Cells


def time_replays(launch: Callable[[], object], regime: str = "burst") -> Cells:
    launches = 8
    # Compiling and choosing algorithms cannot be captured.
    launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(launches):
            launch()
    return time_calls(graph.replay, regime, launches)


def time_calls(call: Callable[[], object], regime: str = "burst", launches: int = 1) -> Cells:
    timing = gemmcast.torch.measure(call, regime=regime, budget_s=0.2)
    return {
        "runtime_ms": f"{timing.runtime_ms / launches:.6g}",
        "power_w": timing.power_w and f"{timing.power_w:.4g}",
        "x_flags": " ".join(timing.flags),
        "x_libraries": f"PyTorch {torch.__version__}",
    }
