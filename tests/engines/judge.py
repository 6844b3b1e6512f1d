"""Gives commands to an engine's own checks, as if on a node of eight such GPUs.

Usage: judge.py ENGINE BOARD COMMANDS VERDICTS. BOARD is JSON, and the last two are JSON files.
A verdict has the engine's `refusal`, or the settings that it resolved. Anything else that goes
wrong, such as a failed import, ends the process.
"""

import argparse
import importlib.abc
import importlib.machinery
import json
import os
import sys
import types
from pathlib import Path
from unittest import mock

os.environ.update(
    HF_HUB_OFFLINE="1",
    VLLM_NO_USAGE_STATS="1",
    VLLM_HOST_IP="127.0.0.1",
    SGLANG_HOST_IP="127.0.0.1",
)

import torch

NODE_GPUS = 8
REFUSALS = (ValueError, AssertionError, NotImplementedError, argparse.ArgumentError)


class StandIns(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports these packages of compiled kernels, and all that is in them, as mocks."""

    def __init__(self, *packages):
        self.prefixes = tuple(f"{name}." for name in packages)

    def find_spec(self, name, path, target=None):
        if f"{name}.".startswith(self.prefixes):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return mock.MagicMock(__path__=[], __name__=spec.name, __version__="3.6.0")

    def exec_module(self, module):
        pass


def pretend(board):
    major, minor = board["capability"]
    properties = types.SimpleNamespace(
        name=board["name"],
        major=major,
        minor=minor,
        total_memory=int(board["usable_gib"] * 2**30),
        multi_processor_count=board["sm_count"],
        is_integrated=False,
    )
    torch.cuda.get_device_capability = lambda *_: (major, minor)
    torch.cuda.get_device_properties = lambda *_: properties
    torch.cuda.get_device_name = lambda *_: board["name"]


def refuse(_parser, message):
    raise ValueError(message)


def vllm_checks(board):
    sys.meta_path.insert(
        0,
        StandIns(
            "vllm._C_stable_libtorch",
            "vllm.vllm_flash_attn._vllm_fa2_C",
            "vllm.vllm_flash_attn._vllm_fa3_C",
        ),
    )
    import vllm.platforms

    vllm.platforms.resolve_current_platform_cls_qualname = lambda: (
        "vllm.platforms.cuda.NonNvmlCudaPlatform"
    )
    from vllm.platforms.cuda import NonNvmlCudaPlatform

    NonNvmlCudaPlatform.device_count = classmethod(lambda _: NODE_GPUS)
    for kind, least in (("fp8", [8, 9]), ("block_fp8", [9, 0]), ("fp4", [10, 0])):
        supported = board["capability"] >= least
        setattr(torch.ops._C, f"cutlass_scaled_mm_supports_{kind}", lambda _, s=supported: s)
    from vllm.triton_utils import triton

    triton.Config = mock.MagicMock()
    import vllm.config.parallel
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
    from vllm.model_executor.models import registry
    from vllm.usage.usage_lib import UsageContext
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    registry._run_in_subprocess = lambda function: function()
    vllm.config.parallel.get_open_ports_list = lambda count: list(range(30000, 30000 + count))

    def check(words):
        assert words[:2] == ["vllm", "serve"]
        args = make_arg_parser(FlexibleArgumentParser()).parse_args(words[2:])
        args.model = args.model_tag
        validate_parsed_serve_args(args)
        config = AsyncEngineArgs.from_cli_args(args).create_engine_config(
            UsageContext.OPENAI_API_SERVER, headless=args.headless
        )
        return {
            "gpus": config.parallel_config.world_size_across_dp,
            "max_length": config.model_config.max_model_len,
            "memory_fraction": config.cache_config.gpu_memory_utilization,
            "speculates": config.speculative_config is not None,
        }

    return check


def sglang_checks(board):
    import torch._inductor.compile_fx

    sys.meta_path.insert(0, StandIns("triton", "sgl_kernel", "flashinfer"))
    sys.modules["vllm"] = None
    from sglang.srt import utils

    for name, answer in {
        "is_cuda": True,
        "get_device": "cuda",
        "get_device_count": NODE_GPUS,
        "get_device_name": board["name"],
        "get_device_capability": tuple(board["capability"]),
        "get_device_sm": 10 * board["capability"][0] + board["capability"][1],
        "get_device_memory_capacity": board["usable_gib"] * 1024,
        "get_cuda_version": (13, 0),
    }.items():
        for module in (utils, utils.device):
            setattr(module, name, lambda *_, answer=answer, **__: answer)
    torch.version.cuda = "13.0"
    from sglang.srt.arg_groups.model_override_base import resolved_view
    from sglang.srt.server_args import prepare_server_args

    def check(words):
        assert words[:3] == ["python", "-m", "sglang.launch_server"]
        args = prepare_server_args(words[3:])
        args.resolve_once()
        args.check_server_args()
        view = resolved_view(args)
        return {
            "gpus": view.tp_size * view.pp_size,
            "max_length": view.context_length,
            "memory_fraction": view.mem_fraction_static,
            "speculates": view.speculative_algorithm is not None,
        }

    return check


def verdict(check, words):
    try:
        return check(words)
    except REFUSALS as refusal:
        return {"refusal": f"{type(refusal).__name__}: {refusal}"}


def main(engine, board_json, commands, verdicts):
    board = json.loads(board_json)
    pretend(board)
    argparse.ArgumentParser.error = refuse
    check = {"vllm": vllm_checks, "sglang": sglang_checks}[engine](board)
    found = [verdict(check, words) for words in json.loads(Path(commands).read_text())]
    Path(verdicts).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
