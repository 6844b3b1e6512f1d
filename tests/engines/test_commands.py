"""The commands that `plan serving` prints, before vLLM's and SGLang's own checks."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PROGRAM = Path(os.environ.get("GEMMCAST_BUILD", HERE.parents[1] / "build")) / "gemmcast"

# As CUDA describes them.
BOARDS = {
    "h200-sxm": {"name": "NVIDIA H200", "capability": [9, 0], "usable_gib": 139.8, "sm_count": 132},
    "b200": {"name": "NVIDIA B200", "capability": [10, 0], "usable_gib": 178.3, "sm_count": 148},
    "t4": {"name": "Tesla T4", "capability": [7, 5], "usable_gib": 14.62, "sm_count": 40},
}

SMALL = {
    "architectures": ["LlamaForCausalLM"], "model_type": "llama", "torch_dtype": "bfloat16",
    "num_hidden_layers": 16, "hidden_size": 1024, "intermediate_size": 4096, "vocab_size": 32000,
    "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128,
    "max_position_embeddings": 40960,
}  # fmt: skip
LARGE = SMALL | {
    "num_hidden_layers": 96, "hidden_size": 8192, "intermediate_size": 28672,
    "num_attention_heads": 64, "max_position_embeddings": 131072,
}  # fmt: skip
CONFIGS = {
    "small": SMALL,
    "large": LARGE,
    "sparse": SMALL | {
        "architectures": ["Qwen3MoeForCausalLM"], "model_type": "qwen3_moe",
        "num_experts": 64, "num_experts_per_tok": 4, "moe_intermediate_size": 768,
    },
    "latent": LARGE | {
        "architectures": ["DeepseekV3ForCausalLM"], "model_type": "deepseek_v3",
        "num_hidden_layers": 40, "num_key_value_heads": 64, "head_dim": 64, "q_lora_rank": 1536,
        "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
        "n_routed_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 2048,
        "num_nextn_predict_layers": 1, "n_shared_experts": 1, "first_k_dense_replace": 3,
        "quantization_config": {
            "quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]
        },
    },
    "overflowing": SMALL | {"architectures": ["Gemma2ForCausalLM"], "model_type": "gemma2"},
}  # fmt: skip

QUESTIONS = {
    "h200-sxm": [
        "small",
        "small --input-tokens 36000 --concurrency 1",
        "small --input-tokens 16 --output-tokens 64",
        "small --max-batch 4096 --chunk-tokens 512 --concurrency 64",
        "small --max-length 4096 --memory-fraction 0.5 --rate 500",
        "small --draft-tokens 3 --concurrency 4",
        "large --gpus 1 --weights fp8 --kv-dtype fp8",
        "large --gpus 2",
        "large --tensor 8 --pipeline 2",
        "large --tensor 4 --pipeline 3",
        "sparse --tensor 2 --attention-data 4 --expert 8 --concurrency 64",
        "latent --tensor 1 --attention-data 8",
        "latent --tensor 1 --attention-data 16 --expert 16 --concurrency 256",
        "latent --tensor 1 --attention-data 24 --expert 24 --concurrency 256",
        "latent --draft-tokens 2 --concurrency 8",
    ],
    "b200": [
        "small --draft-tokens 2",
        "sparse --tensor 4 --expert 4 --kv-dtype fp8",
        "latent --gpus 8 --draft-tokens 1",
    ],
    "t4": ["small", "sparse --gpus 2 --draft-tokens 2", "large --gpus 16 --concurrency 1"],
}

# What each engine must refuse, lest a broken check pass everything.
TOO_LONG = {
    "vllm": 'vllm serve "$MODEL" --max-model-len 46080',
    "sglang": 'python -m sglang.launch_server --model-path "$MODEL" --context-length 46080',
}


@pytest.fixture
def models(tmp_path):
    for name, config in CONFIGS.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(config))
    return tmp_path


def first_plan(models, question, device, engine):
    name, *flags = question.split()
    words = ["plan", "serving", models / name / "config.json", "--format", "json", *flags]
    answer = subprocess.run(
        [PROGRAM, *words, "--device", device, "--engine", engine], capture_output=True, check=False
    )
    return json.loads(answer.stdout)[0]


def verdicts(models, engine, device, commands):
    """Of pairs of a model's name and a command."""
    words = [
        shlex.split(text.replace("$MODEL", str(models / name)).replace("$HEAD_ADDR", "127.0.0.1"))
        for name, text in commands
    ]
    given, found = models / "commands.json", models / "verdicts.json"
    given.write_text(json.dumps(words))
    judge = [sys.executable, HERE / "judge.py", engine, json.dumps(BOARDS[device]), given, found]
    subprocess.run(judge, check=True, env=os.environ | {"XDG_CACHE_HOME": str(models / "cache")})
    return json.loads(found.read_text())


@pytest.mark.parametrize("device", QUESTIONS)
@pytest.mark.parametrize("engine", TOO_LONG)
def test_the_engine_takes_each_command_as_the_plan_shown(models, engine, device):
    asked = []
    for question in QUESTIONS[device]:
        plan = first_plan(models, question, device, engine)
        assert plan["pred_fits"] and plan["launch"], question
        commands = filter(None, (plan["launch"], plan["launch_other_nodes"]))
        asked += [(question, plan, command) for command in commands]
    commands = [(question.split()[0], command) for question, _, command in asked]
    *found, too_long = verdicts(models, engine, device, [*commands, ("small", TOO_LONG[engine])])
    assert "46080" in too_long["refusal"]
    for (question, plan, command), verdict in zip(asked, found, strict=True):
        assert verdict == {
            "gpus": plan["gpus"],
            "max_length": plan["max_length"],
            "memory_fraction": plan["memory_fraction"],
            "speculates": "--draft-tokens" in question,
        }, command


def test_what_vllm_refuses_on_a_board_without_bf16_does_not_fit(models):
    command = 'vllm serve "$MODEL" --dtype float16'
    (verdict,) = verdicts(models, "vllm", "t4", [("overflowing", command)])
    assert "float16" in verdict["refusal"]
    plan = first_plan(models, "overflowing", "t4", "vllm")
    assert not plan["pred_fits"] and not plan["launch"]
