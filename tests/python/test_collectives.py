import json

import pytest

OPERATIONS = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "send_recv"]


@pytest.fixture
def timings(tmp_path):
    """Made-up timings of a machine that takes 50 µs, and then moves 20 GB/s."""
    lines = [f"all_gather,4,{2**power},{0.05 + 2**power / 20e6}" for power in range(10, 31)]
    (tmp_path / "timings.csv").write_text("\n".join(["op,gpus,bytes,runtime_ms", *lines]))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_more_bytes_and_slower_links_take_longer(ask, operation):
    def time_ms(words):
        answer = ask(f"predict --op {operation} --gpus 4 --device h100-sxm {words}")[0]
        assert answer["pred_runtime_lo_ms"] < answer["pred_runtime_ms"]
        assert answer["pred_power_w"] is None
        return answer["pred_runtime_ms"]

    usual_ms = time_ms("--bytes 1e9")
    assert time_ms("--bytes 1e6") < usual_ms < time_ms("--bytes 1e9 --link pcie")
    assert usual_ms < time_ms("--bytes 1e9 --node-gpus 2")


def test_a_table_mixes_collectives_and_gemms(ask, tmp_path):
    table = "op,m,n,k,gpus,bytes,link\n,64,64,64,,,\nall_reduce,,,,4,1e8,nvlink3+network-2-per-node"
    (tmp_path / "mixed.csv").write_text(table)
    rows = ask("predict --input mixed.csv --device a100-sxm-80gb")
    alone = ("64x64x64", "--op all_reduce --gpus 4 --bytes 1e8 --node-gpus 2")
    for row, words in zip(rows, alone, strict=True):
        answer = ask(f"predict {words} --device a100-sxm-80gb")[0]
        assert row["pred_runtime_ms"] == answer["pred_runtime_ms"]


def test_calibrating_learns_a_machine_and_leaves_gemms_alone(ask, gemmcast, timings):
    gemmcast("calibrate timings.csv --device h100-sxm -o mine.model")
    answer = ask(
        "predict --op all_gather --gpus 4 --bytes 3e7 --device h100-sxm --model mine.model"
    )
    assert answer[0]["pred_runtime_ms"] == pytest.approx(1.55, rel=0.1)
    gemm = "predict 512x512x512 --device h100-sxm"
    assert ask(f"{gemm} --model mine.model") == ask(gemm)


def test_evaluating_holds_out_sizes(ask, timings):
    scores = ask("evaluate timings.csv --device l40s --show scores")[0]
    assert scores["rows"] == 21
    assert scores["median_error_pct"] < 10


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--op gossip --gpus 2 --bytes 8", "all_gather"),
        ("--op all_gather --gpus 1 --bytes 8", "from 2"),
        ("--op all_gather --gpus 2", "bytes"),
        ("--op all_gather --gpus 2 --bytes 8 --link string", "unknown link"),
    ],
)
def test_a_bad_collective_is_refused_with_its_cause(gemmcast, words, cause):
    assert cause in gemmcast(f"predict {words} --device l40s", status=2).stderr


def test_python_asks_the_same(package, ask):
    answer = package.predict(op="all_to_all", gpus=8, bytes=2**24, device="b200")
    expected = ask(f"predict --op all_to_all --gpus 8 --bytes {2**24} --device b200")[0]
    assert answer.runtime_ms == expected["pred_runtime_ms"]


def test_a_devices_name_does_not_decide_its_links(ask, tmp_path):
    def step_ms(name):
        (tmp_path / "gpu.json").write_text(json.dumps({"device": name, "base": "rtx-4090"}))
        return ask("network resnet50 --mode train --gpus 4 --device gpu.json")[0]["pred_step_ms"]

    assert step_ms("rtx-4099") == step_ms("lab-gpu")
