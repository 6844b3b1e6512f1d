"""`plan training`."""

import itertools

import pytest

GIB = 2**30
PARAMETERS = 8.03e9
DATA = "--tensor 1 --pipeline 1 --context 1"


@pytest.fixture
def plan(ask):
    line = "plan training llama-3.1-8b --device h100-sxm"
    return lambda words, **options: ask(f"{line} {words}", **options)[0]


@pytest.mark.parametrize(
    ("shard", "bytes_each"),
    [
        ("none", (2, 2, 12)),
        ("optimizer", (2, 2, 1.5)),
        ("gradients", (2, 0.25, 1.5)),
        ("full", (0.25, 0.25, 1.5)),
    ],
)
def test_each_stage_of_zero_shards_its_part(plan, shard, bytes_each):
    one = plan(f"{DATA} --gpus 8 --shard {shard}", status=int(shard == "none"))
    held = [
        one[f"pred_memory_{part}_gib"] * GIB / PARAMETERS
        for part in ("weights", "gradients", "optimizer")
    ]
    assert held == pytest.approx(bytes_each, rel=0.01)
    assert one["pred_fits"] == (shard != "none")


def test_recomputation_trades_time_for_memory(plan):
    plans = [
        plan(f"{DATA} --gpus 8 --shard full --sequence 8192 --recompute {kind}")
        for kind in ("none", "selective", "full")
    ]
    kept, times = (
        [one[column] for one in plans] for column in ("pred_memory_activations_gib", "pred_step_ms")
    )
    assert kept[0] > kept[1] > 5 * kept[2]
    assert times[0] < times[1] < times[2] < 1.4 * times[0]


def test_adapters_fit_where_the_whole_model_does_not(ask):
    def memory_gib(words, status=0):
        line = f"plan training llama-3.1-8b --device rtx-4090 --gpus 1 {DATA} --recompute full"
        return ask(f"{line} {words}", status=status)[0]["pred_memory_gib"]

    assert (
        memory_gib("", status=1)
        > 100
        > 24
        > memory_gib("--lora-rank 8")
        > memory_gib("--lora-rank 8 --weights int4") + 8
    )


def test_a_pipelines_bubble_shrinks_with_interleaving_and_more_microbatches(plan):
    def idle_share(words):
        one = plan(f"--gpus 4 --tensor 1 --pipeline 4 --context 1 {words}")
        return one["pred_step_idle_ms"] / one["pred_step_ms"]

    short = idle_share("--global-batch 4")
    assert short == pytest.approx(3 / 7, rel=0.1)
    assert idle_share("--global-batch 4 --virtual-stages 4") < short
    assert idle_share("--global-batch 64") < short / 2


def test_a_slow_network_shows_only_across_nodes(plan):
    def step_ms(gpus, gbps):
        return plan(f"{DATA} --gpus {gpus} --shard full --network-gbps {gbps}")["pred_step_ms"]

    assert step_ms(8, 100) == step_ms(8, 3200)
    assert step_ms(16, 100) > 2 * step_ms(16, 3200)


def test_the_whole_runs_figures_follow_from_the_step(plan):
    one = plan("--gpus 8 --sequence 8192 --tokens 1e10 --price h100-sxm=2")
    assert one["pred_fits"] and 0.3 < one["pred_mfu"] < 0.65
    assert one["pred_step_lo_ms"] < one["pred_step_ms"] < one["pred_step_hi_ms"]
    hours = 8 * 1e10 / one["pred_tokens_per_s"] / 3600
    figures = [one[f"pred_{name}"] for name in ("gpu_hours", "days", "usd", "mwh")]
    assert figures == pytest.approx(
        [hours, hours / 192, 2 * hours, hours * one["pred_gpu_power_w"] / 1e6], rel=1e-4
    )
    assert (
        one["best_limit_w"] < 700
        and one["best_limit_slowdown_pct"] <= 5
        and one["best_limit_saving_pct"] > 0
    )


def test_a_deadline_gives_the_fewest_gpus_that_meet_it(plan):
    job = "--tokens 1e12 --sequence 4096 --global-batch 1024"
    found = plan(f"{job} --days 30")
    assert found["pred_days"] <= 30 < plan(f"{job} --gpus {found['gpus'] // 2}")["pred_days"]


def test_a_deadline_counts_in_nodes(gemmcast, ask):
    line = "plan training llama-3.1-70b --device h100-sxm --tokens 1e12 --days 20"
    found = ask(line)[0]
    assert found["pred_days"] <= 20 and found["gpus"] <= 576 and not found["pred_memory_is_close"]
    fewer = ask(line.replace("--days 20", f"--gpus {found['gpus'] - 8}"))[0]
    assert fewer["pred_days"] > 20


def test_more_gpus_are_never_slower(plan):
    even, odd = (plan(f"--gpus {gpus} --global-batch 768") for gpus in (96, 100))
    assert odd["pred_tokens_per_s"] >= even["pred_tokens_per_s"]
    assert not even["pred_memory_is_close"]


def test_the_usual_batch_is_one_that_people_train_with(ask):
    best = ask("plan training llama-3.1-405b --device h100-sxm --gpus 16384")[0]
    assert best["global_batch"] * best["sequence"] <= 2**24 and best["gpus"] > 8192


@pytest.mark.parametrize(
    ("model", "most", "batch"), [("8b", 7, 12), ("8b", 12, 48), ("70b", 27, 48)]
)
def test_the_search_finds_the_quickest_of_all_layouts(ask, tmp_path, model, most, batch):
    rows = [
        f"{gpus},{tensor},{pipeline},{stages},{shard},{recompute},{micro}"
        for gpus, tensor, pipeline, stages, micro in itertools.product(
            range(1, most + 1), (1, 2, 4, 8), (1, 2, 4, 8), (1, 2, 4), (1, 2, 4)
        )
        if gpus % (tensor * pipeline) == 0 and batch % (micro * gpus // tensor // pipeline) == 0
        for shard in ("none", "optimizer", "gradients", "full")[: 4 if pipeline == 1 else 2]
        for recompute in ("none", "selective", "full")
    ]
    header = "gpus,tensor,pipeline,virtual_stages,shard,recompute,micro_batch"
    (tmp_path / "all.csv").write_text("\n".join([header, *rows]))
    line = f"plan training llama-3.1-{model} --device h100-sxm --global-batch {batch}"
    quickest = max(
        one["pred_tokens_per_s"]
        for one in ask(f"{line} --input all.csv")
        if one["pred_fits"] and not one["pred_memory_is_close"]
    )
    assert ask(f"{line} --gpus {most}")[0]["pred_tokens_per_s"] >= 0.999 * quickest


@pytest.mark.parametrize(
    ("words", "bytes_each"),
    [
        ("--framework megatron", (2, 4, 12)),
        ("--framework transformers", (4, 4, 8)),
        ("--optimizer-dtype bf16", (2, 2, 4)),
        ("--optimizer adam-8bit", (2, 2, 6.03)),
        ("--optimizer adafactor --optimizer-dtype bf16", (2, 2, 0)),
        ("--offload optimizer", (2, 0, 0)),
        ("--offload weights", (0, 0, 0)),
    ],
)
def test_the_optimizer_and_its_place_decide_the_state(ask, words, bytes_each):
    (one,) = ask(f"plan training llama-3.1-8b --device b300 --gpus 1 {DATA} {words}")
    held = [one[f"pred_memory_{part}_gib"] for part in ("weights", "gradients", "optimizer")]
    assert [gib * GIB / PARAMETERS for gib in held] == pytest.approx(bytes_each, rel=0.01)
    assert one["pred_memory_allocated_gib"] < one["pred_memory_gib"]
    assert (one["pred_step_host_ms"] > 2000) == ("offload" in words)


def test_when_nothing_fits_the_smallest_changes_do(ask):
    line = "plan training llama-3.1-8b --device rtx-a6000 --framework torchtune --global-batch 2"
    (closest,) = ask(f"{line} --gpus 1", status=1)
    remedies = closest["remedies"]
    costs = [one["gpus"] / one["pred_tokens_per_s"] for one in remedies]
    assert costs == sorted(costs)
    assert any("--optimizer-dtype bf16" in one["flags"] for one in remedies)
    for one in remedies:
        flags = one["flags"] if "--gpus" in one["flags"] else f"--gpus 1 {one['flags']}"
        best = ask(f"{line} {flags}")[0]
        assert best["pred_memory_gib"] == one["pred_memory_gib"]
        assert f"{one['flags']} would fit" in closest["advice"]


@pytest.mark.parametrize(
    ("framework", "column", "words"),
    [
        ("megatron", "launch", "--tensor-model-parallel-size 4 --pipeline-model-parallel-size 2"),
        ("torchtitan", "launch_settings", "config.parallelism.data_parallel_shard_degree = 2;"),
        ("transformers", "launch_notes", "No settings are given"),
    ],
)
def test_a_plan_is_printed_as_its_frameworks_settings(plan, framework, column, words):
    layout = "--gpus 16 --tensor 4 --pipeline 2 --context 1 --shard optimizer"
    assert words in plan(f"{layout} --framework {framework}")[column]


def test_a_table_takes_defaults_and_an_unknown_framework(ask, gemmcast, package, tmp_path):
    (tmp_path / "runs.csv").write_text(
        "config,device,gpus,tensor,shard,framework,global_batch,tokens_per_s\n"
        "llama-3.1-8b,a100,8,,full,home-made,8,9000\nllama-3.1-8b,a100,8,,full,,8,9000\nllama-3.1-8b,a100,8,3,,,8,\n"
    )
    unknown, typical, impossible = ask("plan training --input runs.csv")
    assert unknown["pred_tokens_per_s"] == typical["pred_tokens_per_s"] > 9000
    assert impossible["pred_tokens_per_s"] is None
    best = package.plan_training(
        "llama-3.1-8b",
        device="a100",
        gpus=8,
        tensor=1,
        pipeline=1,
        context=1,
        shard="full",
        global_batch=8,
    )[0]
    assert best.tokens_per_s == pytest.approx(typical["pred_tokens_per_s"])
    assert "runs.csv:4" in gemmcast("calibrate runs.csv -o my.model").stderr
