"""`plan serving`."""

import csv
import io
import json
import shutil

import pytest
from conftest import ROOT, SHARED, needs_shared

ONE = "--tensor 1 --pipeline 1"
SPARSE = {
    "model_type": "qwen3_moe", "num_hidden_layers": 24, "hidden_size": 2048, "vocab_size": 32000,
    "num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128, "intermediate_size": 6144,
    "moe_intermediate_size": 768, "num_experts": 128, "num_experts_per_tok": 8,
}  # fmt: skip


@pytest.fixture
def plan(ask):
    return lambda words: ask(f"plan serving llama-3.1-8b --device h100-sxm {words}")[0]


def test_one_request_streams_the_weights_once_a_token(plan):
    one = plan(f"{ONE} --concurrency 1")
    assert one["pred_memory_weights_gib"] == pytest.approx(2 * 8.03e9 / 2**30, rel=0.01)
    streaming_ms = 2 * 7.5e9 / 3350e6
    assert streaming_ms < one["pred_tpot_ms"] < 2 * streaming_ms
    assert one["pred_tpot_lo_ms"] < one["pred_tpot_ms"] < one["pred_tpot_hi_ms"]
    parts = [
        one[f"pred_memory_{part}_gib"] for part in ("weights", "cache", "activations", "reserve")
    ]
    assert sum(parts) == pytest.approx(one["pred_memory_gib"], rel=1e-4)


@pytest.mark.parametrize("concurrency", [1, 16, 128])
def test_fp8_decodes_no_slower_and_throughput_follows_littles_law(plan, concurrency):
    wide, narrow = (
        plan(f"{ONE} --concurrency {concurrency} --weights {one}") for one in ("bf16", "fp8")
    )
    assert narrow["pred_tpot_ms"] <= wide["pred_tpot_ms"]
    request_s = (wide["pred_ttft_ms"] + 255 * wide["pred_tpot_ms"]) / 1e3
    assert wide["pred_output_tokens_per_s"] == pytest.approx(
        concurrency * 256 / request_s, rel=0.01
    )


def test_the_cache_caps_the_batch_and_the_rest_queue(plan):
    few, many = (plan(f"{ONE} --input-tokens 30000 --concurrency {count}") for count in (4, 400))
    assert many["pred_batch"] == pytest.approx(many["pred_cache_sequences"], abs=0.5)
    assert many["pred_cache_sequences"] < 20
    assert many["pred_ttft_ms"] > 50 * few["pred_ttft_ms"]
    narrow = plan(f"{ONE} --input-tokens 30000 --concurrency 400 --kv-dtype fp8")
    assert narrow["pred_batch"] >= 2 * many["pred_batch"]


def test_boards_without_nvlink_pay_for_tensor_parallelism(ask):
    def exchange_ms(device):
        words = (
            f"plan serving llama-3.1-8b --device {device} --tensor 4 --pipeline 1 --concurrency 64"
        )
        return ask(words)[0]["pred_step_communication_ms"]

    assert exchange_ms("rtx-4090") > 3 * exchange_ms("h100-sxm")


def test_the_search_meets_its_goal_and_ranks_by_cost(ask):
    plans = ask(
        "plan serving llama-3.1-70b --device h100-sxm,b200 --tpot 30 --ttft 500 --rate 20 "
        "--price h100-sxm=2.5,b200=5"
    )
    costs = [one["pred_usd_per_million_tokens"] for one in plans]
    assert len(plans) > 3 and costs == sorted(costs)
    assert not any(one["power_limit_w"] for one in plans)
    for one in plans:
        assert one["pred_tpot_ms"] <= 30 and one["pred_ttft_ms"] <= 500 and one["pred_fits"]
        assert one["pred_ttft_p99_ms"] >= one["pred_ttft_ms"]
        assert one["replicas"] * one["pred_output_tokens_per_s"] == pytest.approx(
            20 * 256, rel=0.01
        )


def test_a_ranking_by_cost_says_when_it_lacks_prices(gemmcast):
    line = "plan serving llama-3.1-8b --device h100-sxm,b200 --price h100-sxm=2.5"
    assert "no --price" in gemmcast(line).stdout
    assert "no --price" not in gemmcast(f"{line},b200=5").stdout


def test_the_front_trades_speed_for_throughput(ask):
    front = ask("plan serving llama-3.1-8b --device l40s --show front")
    users, gpus = (
        [one[f"pred_{whose}_tokens_per_s"] for one in front] for whose in ("user", "gpu")
    )
    assert len(front) > 4 and users == sorted(users, reverse=True) and gpus == sorted(gpus)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("llama-3.1-8b --tpot 0.5", "time per output token"),
        ("llama-3.1-8b --ttft 1", "time to first token"),
        ("llama-3.1-405b --gpus 2", "memory"),
    ],
)
def test_a_goal_out_of_reach_names_what_binds(gemmcast, words, cause):
    result = gemmcast(f"plan serving {words} --device h100-sxm --format json", status=1)
    assert f"bound by {cause}" in result.stderr
    assert not json.loads(result.stdout)[0]["meets_goal"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--tensor 3", "32 attention heads"),
        ("--expert 2", "no experts"),
        ("--pipeline 64", "32 layers"),
        ("--rate 1 --concurrency 1", "either"),
        ("--prefix-hit-rate 2", "hit rate"),
    ],
)
def test_an_impossible_plan_is_refused_with_its_reason(gemmcast, words, cause):
    assert (
        cause in gemmcast(f"plan serving llama-3.1-8b --device h100-sxm {words}", status=2).stderr
    )


@pytest.mark.parametrize(
    ("words", "figure"),
    [("--prefix-hit-rate 0.8", "ttft"), ("--draft-tokens 3", "tpot"), ("--disaggregated", "tpot")],
)
def test_each_feature_helps_where_it_should(plan, words, figure):
    load = f"{ONE} --input-tokens 4000 --concurrency 32"
    plain, helped = plan(load), plan(f"{load} {words}")
    assert helped[f"pred_{figure}_ms"] < plain[f"pred_{figure}_ms"]


def test_speculation_pays_for_its_drafts_and_their_verification(plan):
    def speed_up(load, acceptance):
        drafted = plan(f"{ONE} {load} --draft-tokens 4 --acceptance-rate {acceptance}")
        return plan(f"{ONE} {load}")["pred_tpot_ms"] / drafted["pred_tpot_ms"]

    assert 1.5 < speed_up("--concurrency 1", 0.7) < (1 - 0.7**5) / 0.3
    assert speed_up("--concurrency 1", 0) < 0.85
    assert speed_up("--concurrency 512 --input-tokens 64", 0.6) < 1


def test_a_prefill_pool_holds_the_weights_and_grows_to_meet_its_target(ask):
    line = "plan serving llama-3.1-70b --device h100-sxm --disaggregated --top 1"
    small, loose, tight = (
        ask(f"{line} {words}")[0]
        for words in ("--rate 0.1", "--rate 60 --ttft 1000", "--rate 60 --ttft 230")
    )
    assert (
        small["prefill_gpus"] >= 2 and small["total_gpus"] == small["gpus"] + small["prefill_gpus"]
    )
    assert tight["pred_ttft_ms"] <= 230 < loose["pred_ttft_ms"]
    assert tight["replicas"] * tight["prefill_gpus"] > loose["replicas"] * loose["prefill_gpus"]
    assert loose["total_gpus"] < tight["total_gpus"] < 2 * loose["total_gpus"]


def test_a_share_of_a_prefill_replica_serves_that_share_of_its_prompts(plan):
    whole, third = (
        plan(f"{ONE} --disaggregated --prefill-gpus {gpus} --concurrency 64 --output-tokens 4")
        for gpus in (1, 0.3334)
    )
    assert 3 * third["pred_max_rate"] == pytest.approx(whole["pred_max_rate"], rel=0.03)


def test_experts_over_a_rack_yield_no_less_for_each_gpu(ask, tmp_path):
    wide = {"num_experts": 256, "hidden_size": 7168, "moe_intermediate_size": 2048}
    (tmp_path / "config.json").write_text(json.dumps(SPARSE | wide))
    line = f"plan serving config.json --device gb200 --weights fp8-block {ONE}"
    few, many = (
        ask(f"{line} --expert {gpus} --attention-data {gpus} --concurrency {64 * gpus}")[0]
        for gpus in (8, 32)
    )
    assert many["pred_gpu_tokens_per_s"] >= few["pred_gpu_tokens_per_s"]
    assert "EPLB" in many["launch_notes"] and "EPLB" not in few["launch_notes"]


def test_a_table_gets_a_row_for_each_and_its_measurements_are_not_read(gemmcast, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/sparse.json").write_text(json.dumps(SPARSE))
    (tmp_path / "runs/plans.csv").write_text(
        "config,device,tensor,concurrency,engine_version,tpot_ms\n"
        "sparse.json,h200,,8,9.9,1\nsparse.json,h200,,8,,1000\nllama-3.1-8b,h200,3,8,,\nllama-3.1-405b,l4,1,1,,\n"
    )
    result = gemmcast("plan serving --input runs/plans.csv --format csv")
    first, second, impossible, large = csv.DictReader(io.StringIO(result.stdout))
    assert (
        first["pred_tpot_ms"] == second["pred_tpot_ms"] != "" and first["engine_version"] == "9.9"
    )
    assert impossible["pred_tpot_ms"] == "" and "plans.csv:4" in result.stderr
    assert large["pred_fits"] == "false" and float(large["pred_tpot_ms"]) > 0


@pytest.mark.parametrize(
    "row", ["input_tokens;tensor\n7.373;2", 'input_tokens,tensor\n"7,373",2.0']
)
def test_a_tables_counts_may_have_thousands_marks(ask, tmp_path, row):
    (tmp_path / "plans.csv").write_text(row)
    line = "plan serving llama-3.1-8b --device h100-sxm --concurrency 4"
    (answer,) = ask(f"{line} --input plans.csv")
    plain = ask(f"{line} --input-tokens 7373 --tensor 2 --pipeline 1")[0]
    assert answer["pred_ttft_ms"] == pytest.approx(plain["pred_ttft_ms"])


def test_load_generators_results_are_runs_of_no_named_engine(gemmcast, ask, tmp_path):
    formats = ROOT / "tests/data/formats"
    columns = ("engine", "input_tokens", "concurrency", "rate", "tpot_ms", "x_p99_ttft_ms")

    def runs(line, **options):
        return [tuple(row[name] for name in columns) for row in ask(line, **options)]

    assert runs(f"import {formats}/aiperf") == [(None, 500, 8, None, 9.5, 200)]
    swept = [
        (None, 500, 1, None, 8, 90),
        (None, 500, 16, None, 10, 90),
        (None, 500, None, 3, 9, 90),
    ]
    assert runs(f"import {formats}/guidellm") == swept

    # As older versions wrote them.
    older = json.loads((formats / "aiperf").read_text())
    older["input_config"] = {"loadgen": {"request_rate": 4.0}, "endpoint": {"model_names": ["m"]}}
    assert runs("import -", input=json.dumps(older)) == [(None, 500, None, 4, 9.5, 200)]
    assert (
        runs("import -", input=(formats / "guidellm").read_text().replace('"config"', '"args"'))
        == swept
    )

    for name in ("aiperf", "guidellm"):
        line = f"compare {formats}/{name} --device h100-sxm --engine sglang"
        gemmcast(f"calibrate {formats}/{name} --device h100-sxm --engine sglang -o {name}.model")
        own, usual = (ask(f"{line} {flags}")[0] for flags in (f"--model {name}.model", ""))
        assert abs(own["measured_over_expected"] - 1) < abs(usual["measured_over_expected"] - 1)


def test_a_servers_benchmark_is_imported_compared_and_fitted(gemmcast, ask, tmp_path):
    shutil.copy(ROOT / "tests/data/formats/server-bench", tmp_path / "console.txt")
    shutil.copy(ROOT / "tests/data/server-bench.jsonl", tmp_path / "lines.jsonl")
    closed, opened = ask("import lines.jsonl")
    assert (closed["engine"], closed["tensor"], closed["concurrency"], closed["input_tokens"]) == (
        "sglang",
        2,
        4,
        500,
    )
    assert (opened["rate"], opened["concurrency"], opened["tpot_ms"]) == (2, None, 8)
    assert "--config" in gemmcast("compare console.txt --device a100", status=2).stderr

    def error(words=""):
        row = ask(f"compare console.txt --device h200 --config llama-3.1-8b {words}")[0]
        assert (row["benchmark"], row["measured"]) == ("tpot_ms", 9.5)
        return abs(row["expected"] / row["measured"] - 1)

    gemmcast("calibrate console.txt --config llama-3.1-8b --device h200 -o my.model")
    assert error("--model my.model") < error() / 2


def test_python_and_the_command_agree(package, ask, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SPARSE))
    plans = package.plan_serving(
        SPARSE, device=["l40s", "h200"], tpot_ms=20, price={"l40s": 1, "h200": 4}
    )
    best = ask("plan serving config.json --device l40s,h200 --tpot 20 --price l40s=1,h200=4")[0]
    assert (plans[0].device, plans[0].tpot_ms) == (
        best["device"],
        pytest.approx(best["pred_tpot_ms"]),
    )
    (tmp_path / "plans.csv").write_text("config,device\nconfig.json,h200\n")
    assert package.plan_serving(input=tmp_path / "plans.csv")[0].fits


@needs_shared
def test_every_public_config_is_read(ask, tmp_path):
    configs = sorted((SHARED / "data/llm/configs").glob("*.json"))
    (tmp_path / "all.csv").write_text(
        "config,device\n" + "".join(f"{one},h100-sxm\n" for one in configs)
    )
    plans = {
        one.stem: plan
        for one, plan in zip(configs, ask("plan serving --input all.csv"), strict=True)
    }
    assert len(plans) == 126
    assert [name for name, plan in plans.items() if not plan["pred_tpot_ms"]] == []
    assert plans["gpt-oss-120b"]["pred_fits"] and not plans["deepseek-v3"]["pred_fits"]


def test_experts_that_do_not_divide_are_costed_as_on_the_fullest_gpu(gemmcast, ask, tmp_path):
    def line(experts, engine):
        (tmp_path / "config.json").write_text(json.dumps(SPARSE | {"num_experts": experts}))
        return f"plan serving config.json --device h200 --engine {engine} --tensor 1 --expert 24"

    uneven, even = (ask(line(experts, "sglang"))[0] for experts in (128, 144))
    assert uneven["pred_memory_weights_gib"] == pytest.approx(
        even["pred_memory_weights_gib"], rel=0.001
    )
    assert "--ep-num-redundant-experts 16" in uneven["launch"]
    assert "redundant" not in even["launch"]
    assert "must divide" in gemmcast(line(128, "trtllm"), status=2).stderr


@pytest.mark.parametrize(("gpus", "is_whole"), [(4, False), (32, True)])
def test_sglang_keeps_whole_what_fp8s_blocks_cannot_divide(ask, tmp_path, gpus, is_whole):
    config = SPARSE | {"n_shared_experts": 2, "first_k_dense_replace": 1}
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    split = f"{ONE} --attention-data {gpus} --expert {gpus}"
    launch = ask(f"plan serving config.json --device h200 --engine sglang {split}")[0]["launch"]
    assert ("--moe-dense-tp-size 1 --moe-a2a-backend deepep" in launch) == is_whole


def test_llama_bench_is_read_in_each_of_its_forms(gemmcast, ask):
    path = ROOT / "tests/data/formats/llama-bench"
    columns = ("weights", "input_tokens", "output_tokens", "ttft_ms", "tpot_ms")
    expected = [("q4_k_m", 512, 1, 128, None), ("q4_k_m", 4096, 128, None, 12.5)]
    tests = [
        {"build_commit": "0", "gpu_info": "NVIDIA L4", "model_type": "llama 8B Q4_K - Medium",
         "n_prompt": prompt, "n_gen": answer, "n_depth": depth, "avg_ts": rate}
        for prompt, answer, depth, rate in ((512, 0, 0, 4000), (0, 128, 4096, 80))
    ]  # fmt: skip
    as_csv = "\n".join(",".join(map(str, row)) for row in (tests[0], *map(dict.values, tests)))
    for text in (path.read_text(), json.dumps(tests), "\n".join(map(json.dumps, tests)), as_csv):
        rows = ask("import -", input=text)
        assert [tuple(row[name] for name in columns) for row in rows] == expected
        assert {row["engine"] for row in rows} == {"llama.cpp"}

    flags = "--config llama-3.1-8b --device rtx-3090"
    gemmcast(f"calibrate {path} {flags} -o my.model")
    for row in ask(f"compare {path} {flags} --model my.model"):
        assert row["measured_over_expected"] == pytest.approx(1, abs=0.08)


def test_vllms_start_teaches_what_is_left_for_the_cache(gemmcast, ask):
    path = ROOT / "tests/data/formats/vllm-log"
    (row,) = ask(f"import {path}")
    names = ("engine_version", "tensor", "memory_fraction", "max_length", "chunk_tokens")
    assert [row[name] for name in names] == ["0.11.0", 1, 0.85, 16384, 8192]
    assert (row["cache_tokens"], row["x_weights_gib"]) == (352000, 14.99)

    def error(words=""):
        (start,) = ask(f"compare {path} --device h100-sxm {words}")
        return abs(start["measured_over_expected"] - 1)

    gemmcast(f"calibrate {path} --device h100-sxm -o my.model")
    assert error("--model my.model") < error() / 2
    cut = "".join(path.read_text().splitlines(keepends=True)[:3])
    assert "ends before" in gemmcast("import -", input=cut, status=2).stderr
