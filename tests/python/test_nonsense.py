"""No flag is ignored in silence, and no impossible kernel is timed without a word."""

import pytest

SQUARE = "predict 4096x4096x4096 --device"
AMPERE = "cutlass_tensorop_f16_s16816gemm_f16_256x128_32x3_tn_align8"
HOPPER = "cutlass3x_sm90_tensorop_s64x128x16gemm_f16_f16_f32_f16_f16_128x128x64_2x1x1_0_tnn_align8"


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        (f"{SQUARE} t4 --kernel {HOPPER}", "sm_90 cannot run on t4"),
        (f"{SQUARE} mi300x --kernel cutlass", "NVIDIA's GPUs only"),
        (f"{SQUARE} h100-sxm --tile 7x13x5", "7x13x5"),
        (f"predict 4096x4096x4097 --device a100-sxm-80gb --kernel {AMPERE}", "multiple of 8"),
        (
            "predict 4096x4096x16 --device h200 --kernel cutlass --tile 128x128x32 --split-k 64",
            "cannot be split 64 ways",
        ),
        (f"{SQUARE} h100-sxm --kernel cutlas", "did you mean cutlass?"),
        ("plan training gpt2 --device h100-sxm --framework torchtitn", "did you mean torchtitan?"),
        (f"{SQUARE} h100-sxm --gpus 8 --heads 32", "--gpus, --heads have no effect"),
        (f"{SQUARE} h100-sxm --threads 4", "--threads has no effect"),
        ("compare 4096x4096x4096 --device h100-sxm --mode train --seq 99", "--mode, --seq"),
        ("compare resnet50 --device h100-sxm --engine vllm --kv-dtype fp8", "--engine, --kv-dtype"),
        ("network gpt2 --device t4 --mode train --weight-bits 4", "no effect in training"),
    ],
)
def test_nonsense_is_named(gemmcast, line, warning):
    assert warning in gemmcast(line).stderr


def test_a_kernel_that_can_run_gets_no_warning(gemmcast):
    assert gemmcast(f"{SQUARE} a100-sxm-80gb --kernel {AMPERE}").stderr == ""


@pytest.mark.parametrize(
    "heads",
    [
        "--heads 128 --head-dim 576 --value-dim 512 --latent 1",
        "--heads 32 --kv-heads 8 --head-dim 128",
    ],
)
def test_a_further_query_costs_no_more_than_the_first(ask, heads):
    line = f"predict --op attention --device h200-sxm --batch 64 --keys 8192 {heads} --queries"
    one, *more = (ask(f"{line} {queries}")[0]["pred_runtime_ms"] for queries in (1, 2, 4, 16))
    for queries, runtime_ms in zip((2, 4, 16), more, strict=True):
        assert 0.95 * one < runtime_ms < 1.05 * queries * one
