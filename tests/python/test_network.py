import json
from pathlib import Path

import pytest

FORMATS = Path(__file__).parents[1] / "data" / "formats"
SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "formats"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="there is no ../shared")


def test_each_batch_and_gpu_count_gets_a_consistent_row(ask):
    rows = ask("network resnet50 --device a100 --mode train --batch 16,256 --gpus 1,8")
    assert [(row["batch"], row["gpus"]) for row in rows] == [(16, 1), (16, 8), (256, 1), (256, 8)]
    for row in rows:
        step_s = row["pred_step_ms"] / 1000
        assert row["pred_samples_per_s"] == pytest.approx(row["batch"] * row["gpus"] / step_s)
        assert row["pred_energy_j"] == pytest.approx(row["pred_power_w"] * step_s)
        assert row["fits"] is True
    assert rows[3]["pred_speedup"] == pytest.approx(
        rows[3]["pred_samples_per_s"] / rows[2]["pred_samples_per_s"]
    )


def test_the_costliest_layer_of_gpt2_is_told_to_pad(ask):
    (row,) = ask("network gpt2 --device a100 --batch 8")
    (logits,) = (layer for layer in row["layers"] if layer["layer"] == "logits")
    assert logits["advice"].startswith("pad n to 50")


def test_weights_that_overflow_one_gpu_are_split(ask):
    one, four = ask("network llama-3.1-70b --device h100-sxm --gpus 1,4")
    assert (one["fits"], four["fits"], four["tensor_parallel"]) == (False, True, 4)
    assert four["pred_joules_per_token"] > 0


def test_a_workload_file_answers_as_its_network_and_lists_what_it_cannot_cost(
    gemmcast, ask, tmp_path
):
    workload = json.loads(gemmcast("network bert_base --show workload").stdout)
    workload["operations"].append({"name": "spectrum", "kind": "fft"})
    (tmp_path / "mine.json").write_text(json.dumps(workload), encoding="utf-16")
    result = gemmcast("network mine.json --device t4 --format json")
    (row,) = json.loads(result.stdout)
    assert row["pred_step_ms"] == ask("network bert_base --device t4")[0]["pred_step_ms"]
    assert row["uncosted"] == "spectrum (fft)"
    assert "not costed" in result.stderr


def test_a_workload_of_format_1_keeps_its_counts(ask):
    (row,) = ask(f"network {FORMATS.parent}/fuzz/workload/seed --device l4")
    assert (row["parameters"], row["forward_macs"]) == (2912, 80896)


def test_an_imported_topology_and_collective_change_the_answer(ask):
    line = "network vgg16 --device l40s --mode train --batch 32"
    links = ask(f"{line} --gpus 3 --show links --link {FORMATS}/nvidia-smi-topo")
    assert [link["bandwidth_gb_s"] for link in links[:2]] == [100, 19.2]
    near, far = ask(f"{line} --gpus 2,3 --link {FORMATS}/nvidia-smi-topo")
    assert far["pred_communication_ms"] > 3 * near["pred_communication_ms"]
    usual, measured = (
        ask(f"{line} --gpus 4{link}")[0] for link in ("", f" --link {FORMATS}/nccl-tests")
    )
    assert measured["pred_communication_ms"] > usual["pred_communication_ms"]


def test_overheads_can_be_fitted_to_ones_own_timings(gemmcast, ask, tmp_path):
    (tmp_path / "mine.csv").write_text(
        "network,batch,latency_ms\nresnet50,1,2.0\nresnet101,1,3.9\nresnet152,1,5.8\n"
    )
    gemmcast("calibrate mine.csv --device h100-sxm -o my.model")
    (row,) = ask("network resnet50 --device h100-sxm --model my.model")
    assert row["pred_step_ms"] == pytest.approx(2.0, rel=0.1)


def test_prices_give_costs_and_unknown_is_not_zero(ask):
    prices = "--price h100-sxm=3 --purchase rtx-4090=1753.2 --electricity 0.2 --years 2"
    rented, bought, m1, host = ask(
        f"compare resnet50 --batch 64 --device h100-sxm,rtx-4090,apple-m1,host {prices}"
    )
    assert rented["cost_per_run_usd"] == pytest.approx(3 * rented["pred_step_ms"] / 3.6e6)
    assert bought["usd_per_hour"] == pytest.approx(0.1 + 0.2 * bought["pred_power_w"] / 1000)
    assert (m1["throughput_per_usd"], host["throughput_per_w"]) == (None, None)
    assert (rented["share_of_best"], m1["within_interval_of_best"]) == (1, False)


def test_a_gemm_is_compared_and_a_close_call_is_named(gemmcast, ask):
    assert (
        "within the intervals"
        in gemmcast("compare 4096x4096x4096 --device h100-sxm,h200-sxm").stdout
    )
    result = gemmcast("compare 512x512x512 --device t4,l4 --dtype fp8 --format json")
    assert (
        json.loads(result.stdout)[0]["pred_runtime_ms"]
        == ask("predict 512x512x512 --device l4 --dtype fp8")[0]["pred_runtime_ms"]
    )
    assert "left out: t4 does not support" in result.stderr


def test_imported_results_stand_beside_expected_ones(gemmcast, ask):
    assert "pass --device" in gemmcast(f"compare {FORMATS}/hpl", 2).stderr
    for name, flags in (("hpl", "--device host"), ("phoronix", ""), ("nccl-tests", "")):
        row = ask(f"compare {FORMATS}/{name} {flags}")[0]
        assert row["measured_over_expected"] == pytest.approx(row["measured"] / row["expected"])
    assert row["device"] == "l40s"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("network resnet5000 --device t4", "resnet152"),
        ("network resnet50 --device t4 --seq 5", "no sequence"),
        ("network resnet50 --device t4 --gpus 2 --parallel tensor", "data or pipeline"),
        ("network resnet50 --device t4 --gpus 2 --link string", "unknown link"),
        ("network alexnet --device t4 --image-size 8", "too small"),
        ("compare gpt2 --device t4 --price t4", "DEVICE=USD"),
    ],
)
def test_refusals_name_their_cause(gemmcast, line, cause):
    assert cause in gemmcast(line, 2).stderr


@needs_samples
@pytest.mark.parametrize(
    ("name", "billions"),
    {
        "bert-base-uncased": 0.10948,
        "deepseek-v3-moe-mla": 671.03,
        "gpt2-xl": 1.5576,
        "llama-3.1-8b": 8.0303,
        "mixtral-8x7b-moe": 46.703,
        "qwen3-32b-gqa": 32.762,
        "qwen3-vl-32b-text_config": 32.762,
    }.items(),
)
def test_real_configs_give_their_published_parameters(ask, name, billions):
    (row,) = ask(f"network {SAMPLES}/hf-config/{name}.json --device h200-sxm")
    assert row["parameters"] == pytest.approx(billions * 1e9, rel=0.002)


@needs_samples
@pytest.mark.parametrize(("name", "device"), [("a100_x1", "a100-sxm-80gb"), ("x32", "h100-sxm")])
def test_real_linpack_results_are_near_the_expected(ask, name, device):
    (row,) = ask(f"compare {SAMPLES}/hpl/hpl_nvidia_{name}.txt --device {device}")
    assert 0.7 < row["measured_over_expected"] < 1.4


def test_power_limits_are_compared(ask, gemmcast):
    job = "llama-3.1-8b --stack compiled --batch 32"
    low, high = ask(f"network {job} --device h100-sxm --power-limit 300W,100%")
    assert (low["power_limit_w"], high["power_limit_w"]) == (300, 700)
    assert low["pred_step_ms"] > high["pred_step_ms"]
    assert low["pred_power_w"] <= 300
    for subject in (job, "4096x4096x4096"):
        rows = ask(f"compare {subject} --device l40s,h100-sxm --power-limit 600,300")
        assert [(row["device"], row["power_limit_w"]) for row in rows] == [
            ("l40s", 300),
            ("h100-sxm", 600),
            ("h100-sxm", 300),
        ]
    assert "gemmcast network" in gemmcast("tune llama-3.1-8b --device l40s", status=2).stderr


def test_a_network_may_go_by_its_hub_name_or_its_folder(ask, gemmcast, tmp_path):
    expected = ask("network llama_3.1_8b --device l40s")
    assert ask("network meta-llama/Llama-3.1-8B-Instruct --device l40s") == expected
    assert ask("compare meta-llama/Llama-3.1-8B --device l40s")[0]["network"] == "llama_3.1_8b"
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/config.json").write_text(
        gemmcast("network llama_3.1_8b --show workload").stdout
    )
    assert ask("network mine --device l40s") == expected
