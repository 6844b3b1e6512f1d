import pytest
from conftest import SHARED, needs_shared
from traces import Trace

SITE = "--host-power 100 --pue 1.5 --electricity 0.2 --carbon 400"
SERVER = "plan serving llama-3.1-8b --tensor 1 --pipeline 1 --concurrency 8"


@pytest.mark.parametrize(
    "job",
    [
        "network resnet50 --batch 256 --device h100-sxm",
        f"{SERVER} --device h100-sxm",
        "plan training llama-3.1-8b --device h100-sxm",
        "trace t.json",
    ],
)
def test_any_job_has_a_curve_and_takes_a_clock(ask, gemmcast, tmp_path, job):
    trace = Trace()
    for _ in range(4):
        trace.linear(8192, 8192, 8192, 1600)
    trace.save(tmp_path / "t.json")
    sweep = ask(f"{job} --show limits --max-slowdown 8")
    assert (sweep[0]["power_limit_w"], sweep[-1]["power_limit_w"]) == (700, 200)
    (best,) = (row for row in sweep if row["recommended"])
    (least,) = (row for row in sweep if row["least_energy"])
    assert best["time_change_pct"] <= 8
    assert least["energy_change_pct"] <= best["energy_change_pct"] <= 0
    assert sweep[-1]["time_change_pct"] > 50
    assert "at worst" in gemmcast(f"{job} --show limits").stdout
    locked = ask(f"{job} --clock 900MHz")[0]
    assert locked["sm_clock_mhz"] == locked["pred_clock_mhz"] == 900
    assert locked["pred_gpu_power_w"] < 0.7 * sweep[0]["pred_gpu_power_w"]


def test_limits_and_clocks_that_a_board_lacks_are_named(gemmcast):
    job = "network resnet50 --device"
    assert "no power limit can be set" in gemmcast(f"{job} apple-m3-max --show limits", 2).stderr
    assert "impossible" in gemmcast(f"{job} a100-sxm-80gb --clock 5000", 2).stderr
    assert "may not hold 1500 MHz" in gemmcast(f"{job} a100-sxm-80gb --clock 1500").stderr
    assert "is a CPU" in gemmcast(f"{job} host --clock 1500", 2).stderr


def test_a_clock_is_a_column_and_has_a_command(ask):
    table = "config,device,sm_clock_mhz,power_limit\nllama-3.1-8b,l40s,1200,300\n"
    (row,) = ask("plan serving --input -", input=table)
    assert row["pred_clock_mhz"] == 1200
    assert row["launch_power_limit"] == (
        "nvidia-smi -i 0 --power-limit=300 && nvidia-smi -i 0 --lock-gpu-clocks=1200,1200"
    )
    assert ask("compare 8192x8192x8192 --device a100 --clock 705")[0]["throughput"] < 170


def test_the_bill_is_the_same_in_plans_and_compare(ask, gemmcast):
    flags = f"--device h100-sxm {SITE} --price h100-sxm=3 --purchase h100-sxm=26298"
    training = "plan training llama-3.1-8b --tokens 1e10"
    for job in (SERVER, training, "compare resnet50 --batch 64 --gpus 2"):
        row = ask(f"{job} {flags}")[0]
        kilowatts = row["gpus"] * (row["pred_gpu_power_w"] + 100) * 1.5 / 1000
        assert row["pred_co2_kg_per_hour"] == pytest.approx(0.4 * kilowatts)
        assert row["usd_per_hour"] == pytest.approx(row["gpus"] + 0.2 * kilowatts)
        assert row["rent_usd_per_hour"] == 3 * row["gpus"]
        assert "storage, networking and staff" in gemmcast(f"{job} {flags}").stdout
    run = ask(f"{training} {flags}")[0]
    assert run["pred_usd"] == pytest.approx(24 * run["pred_days"] * run["usd_per_hour"], rel=1e-5)
    bare = ask(f"{SERVER} --device h100-sxm --electricity 0.2")[0]
    assert bare["usd_per_hour"] is None
    assert "--host-power" in bare["bill_leaves_out"] and "--purchase" in bare["bill_leaves_out"]


@needs_shared
def test_a_table_of_networks_and_servers_is_scored(ask):
    scores = ask(f"evaluate {SHARED}/data/power/jobs.csv.gz --model built-in")
    (power,) = (row for row in scores if row["target"] == "gpu_power_w" and row["device"] == "all")
    assert power["rows"] > 550
    assert power["mean_error_pct"] < 12
