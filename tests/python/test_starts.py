"""A plan that fits starts, and its command starts that plan."""

import json

import pytest
from conftest import SHARED, needs_shared

ONE = "--tensor 1 --pipeline 1"
DENSE = {
    "model_type": "qwen3", "num_hidden_layers": 36, "hidden_size": 4096, "vocab_size": 151936,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128,
    "intermediate_size": 12288, "max_position_embeddings": 40960,
}  # fmt: skip
SPARSE = DENSE | {
    "model_type": "qwen3_moe", "moe_intermediate_size": 1536, "num_experts": 64,
    "num_experts_per_tok": 8,
    "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
}  # fmt: skip


@pytest.fixture
def plan(ask, tmp_path):
    for name, config in {"dense": DENSE, "sparse": SPARSE}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(config))

    def first(words, status=0):
        device = "" if "--device" in words else "--device h100-sxm"
        return ask(f"plan serving {words} {device}", status=status)[0]

    return first


@pytest.mark.parametrize(
    ("device", "usable_gib", "least_w"),
    [("t4", 14.62, 60), ("l40s", 44.39, 100), ("h100-sxm", 79.18, 200), ("rtx-5090", 31.33, 400)],
)
def test_the_catalogue_has_what_boards_report(ask, device, usable_gib, least_w):
    (board,) = ask(f"devices {device}")
    assert (board["usable_gib"], board["min_power_limit_w"]) == (usable_gib, least_w)


@pytest.mark.parametrize(
    "words",
    [
        "llama-3.1-8b --device t4 --gpus 1",
        "llama-3.1-70b --device apple-m1-max --gpus 1 --weights int8",
        "llama-3.1-70b --gpus 1 --weights fp8 --engine-version 0.11 --memory-fraction 0.9",
        "llama-3.1-8b --device l4 --gpus 1 --max-length 131072 --engine vllm",
        "llama-3.1-70b --gpus 2 --memory-fraction 0.8 --engine sglang",
    ],
)
def test_what_would_not_start_does_not_fit_and_gets_no_command(plan, words):
    answer = plan(f"{words} --concurrency 1", status=1)
    assert not answer["pred_fits"] and not answer["launch"] and "memory" in answer["bound_by"]


def test_only_vllm_needs_room_for_a_request_of_the_full_length(plan):
    words = "llama-3.1-8b --device l4 --gpus 1 --max-length 131072 --concurrency 1"
    answer = plan(f"{words} --engine sglang")
    assert answer["pred_fits"] and answer["pred_cache_tokens"] < 131072


def test_the_cache_follows_the_fraction(plan):
    low, high = (plan(f"llama-3.1-8b {ONE} --memory-fraction {one}") for one in ("0.5", "90%"))
    token_bytes = 2 * 32 * 8 * 128 * 2
    gained_gib = (high["pred_cache_tokens"] - low["pred_cache_tokens"]) * token_bytes / 2**30
    assert gained_gib == pytest.approx(0.4 * 79.18, rel=0.001)


def test_the_length_is_the_models_or_the_most_that_starts(plan):
    assert "--max-model-len 40960" in plan("dense.json --input-tokens 36000")["launch"]
    tight = plan("llama-3.1-70b --gpus 2")
    assert 1280 < tight["max_length"] < tight["pred_cache_tokens"] < 131072
    assert "model's limit" in plan("dense.json --input-tokens 100000", status=1)["bound_by"]
    assert not plan("dense.json --max-length 50000", status=1)["pred_fits"]


@pytest.mark.parametrize(
    ("words", "flags"),
    [
        ("llama-3.1-70b --gpus 1 --weights fp8", "--quantization fp8"),
        ("llama-3.1-70b --gpus 2 --engine sglang", "--mem-fraction-static 0.92"),
        ("llama-3.1-405b --gpus 16", '--nnodes 2 --master-addr "$HEAD_ADDR" --node-rank 0'),
        ("llama-3.1-405b --gpus 16 --engine-version 0.10", "--distributed-executor-backend ray"),
        ("dense.json --draft-tokens 2", '{"method":"ngram","num_speculative_tokens":2}'),
        ("dense.json --engine trtllm --kv-dtype fp8", "--kv_cache_dtype fp8"),
        (
            "sparse.json --tensor 2 --attention-data 4 --expert 8 --engine vllm",
            "--tensor-parallel-size 2 --data-parallel-size 4 --enable-expert-parallel",
        ),
        ("sparse.json --tensor 2 --attention-data 4 --engine sglang", "8 --attn-dp-size 4"),
        (
            "sparse.json --tensor 1 --attention-data 4 --engine sglang --engine-version 0.5.5",
            "--enable-dp-attention --dp-size 4",
        ),
    ],
)
def test_the_command_has_the_plans_settings(plan, words, flags):
    command = plan(words)["launch"]
    assert flags in command
    assert not any(word in command for word in ("sudo", "&&", ">"))


@pytest.mark.parametrize(
    ("words", "note"),
    [
        ("dense.json", "vLLM 0.36.0"),
        ("dense.json --rate 200", "replicas, which need a load balancer"),
        ("dense.json --disaggregated", "No command is given"),
        ("dense.json --device apple-m3-max", "must be a GGUF file"),
        ("dense.json --weights int4", "must be a checkpoint in int4"),
        ("sparse.json --tensor 8 --expert 1", "192 wide"),
        ("dense.json --power-limit 150", "No line sets the power limit"),
    ],
)
def test_what_the_command_cannot_express_is_said(plan, words, note):
    assert note in plan(words)["launch_notes"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("llama-3.1-8b --device mi300x --engine trtllm", "does not run on mi300x"),
        ("sparse.json --device h200 --engine trtllm --tensor 2 --attention-data 4", "tensor 1"),
        ("dense.json --device h200 --memory-fraction 90", "at most 1"),
    ],
)
def test_what_no_command_gives_is_refused(gemmcast, plan, words, cause):
    assert cause in gemmcast(f"plan serving {words}", status=2).stderr


@pytest.mark.parametrize(
    ("words", "line"),
    [
        ("--tensor 2 --power-limit 400", "nvidia-smi -i 0,1 --power-limit=400"),
        (f"{ONE} --device mi300x --power-limit 500", "amd-smi set --gpu 0 --power-cap 500"),
        ("--device rtx-5090 --power-limit 300", None),
        ("--device apple-m3-max --power-limit 40", None),
        ("--rate 20 --tpot 50", None),
    ],
)
def test_a_power_limit_is_a_line_of_its_own(plan, words, line):
    answer = plan(f"llama-3.1-8b {words}")
    assert (answer["launch_power_limit"] or None) == line
    assert "smi" not in (answer["launch"] or "")


def test_a_lower_limit_is_tried_only_for_energy(plan):
    goal = "llama-3.1-8b --rate 20 --tpot 50"
    assert plan(goal)["power_limit_w"] is None
    assert 200 <= plan(f"{goal} --objective energy")["power_limit_w"] < 700


@needs_shared
def test_gpt_oss_has_the_weights_that_its_servers_log(plan):
    answer = plan(f"{SHARED}/data/llm/configs/gpt-oss-120b.json --gpus 1")
    assert 64.4 <= answer["pred_memory_weights_gib"] <= 66.1
