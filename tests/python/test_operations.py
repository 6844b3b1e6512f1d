"""Attention and expert layers, through each command."""

import json

import pytest

ATTENTION = "--op attention --heads 32 --kv-heads 8 --head-dim 128 --dtype bf16"
EXPERTS = "--op experts --hidden 4096 --intermediate 1536 --experts 128 --active 8 --dtype bf16"


@pytest.fixture
def time_ms(ask):
    return lambda words: ask(f"predict {words} --device h100-sxm")[0]["pred_runtime_ms"]


@pytest.fixture
def timings(tmp_path):
    """Made-up timings of a GPU that attends at 60 TFLOP/s and 300 W."""
    lines = ["op,batch,keys,heads,head_dim,runtime_ms,power_w"]
    for batch in (1, 2, 4):
        for keys in (1024, 2048, 3072, 4096, 8192):
            for heads in (8, 16, 32):
                operations = 2 * batch * heads * keys * keys * 128
                lines.append(f"attention,{batch},{keys},{heads},128,{operations / 60e9},300")
    (tmp_path / "timings.csv").write_text("\n".join(lines))


def test_the_mask_decides_attentions_time(time_ms):
    causal = time_ms(f"{ATTENTION} --keys 16384")
    assert 1.6 < time_ms(f"{ATTENTION} --keys 16384 --causal 0") / causal < 2.5
    assert 2.2 < time_ms(f"{ATTENTION} --keys 16384 --backward 1") / causal < 3.5
    assert time_ms(f"{ATTENTION} --keys 16384 --window 1024") < causal / 4
    assert causal / 8 < time_ms(f"{ATTENTION} --keys 16384 --queries 2048") < causal / 3


def test_decoding_streams_the_cache(time_ms):
    decode = f"{ATTENTION} --queries 1 --keys 8192 --batch 128"
    streaming_ms = 128 * 8192 * 8 * 256 * 2 / 3350e6
    assert streaming_ms < time_ms(decode) < 1.25 * streaming_ms
    assert time_ms(f"{decode} --kv-dtype fp8") < 0.75 * time_ms(decode)


def test_routing_and_formats_decide_an_expert_layers_time(time_ms):
    full = time_ms(f"{EXPERTS} --tokens 256")
    assert time_ms(f"{EXPERTS} --tokens 1") < full / 8
    assert time_ms(f"{EXPERTS} --tokens 256 --weights int4") < 0.7 * full
    assert full / 8 < time_ms(f"{EXPERTS} --tokens 256 --tensor 2 --expert 4") < full / 4
    split = f"{EXPERTS} --tokens 16384 --expert 32"
    assert time_ms(f"{split} --routing power-law-1.2") > 1.3 * time_ms(split)


@pytest.mark.parametrize(
    "words",
    [
        f"{ATTENTION} --keys 2048",
        f"{EXPERTS} --tokens 512",
        "--op all_reduce --gpus 8 --bytes 1e5 --engine vllm",
    ],
)
def test_an_answer_reads_back_as_its_own_question(gemmcast, ask, words):
    (row,) = ask(f"predict {words} --device h200-sxm")
    table = gemmcast(f"predict {words} --device h200-sxm --format csv").stdout
    assert ask("predict --input -", input=table)[0]["pred_runtime_ms"] == row["pred_runtime_ms"]
    assert row["pred_runtime_lo_ms"] < row["pred_runtime_ms"] < row["pred_runtime_hi_ms"]
    assert row["basis"] == "calibrated"
    assert "physical" in gemmcast(f"predict {words} --device h200-sxm --explain").stdout


def test_the_interval_spans_the_engines_and_power_keeps_to_the_limit(ask, time_ms):
    words = f"{ATTENTION} --keys 4096 --regime sustained --power-limit 400"
    (row,) = ask(f"predict {words} --device h100-sxm")
    for engine in ("vllm", "sglang", "trtllm"):
        own_ms = time_ms(f"{words} --engine {engine}")
        assert row["pred_runtime_lo_ms"] < own_ms < row["pred_runtime_hi_ms"]
    assert row["pred_runtime_ms"] > 1.1 * time_ms(f"{ATTENTION} --keys 4096 --regime sustained")
    assert row["pred_energy_j"] == pytest.approx(row["pred_power_w"] * row["pred_runtime_ms"] / 1e3)
    assert row["pred_power_w"] <= 400


def test_an_engines_small_all_reduce_beats_nccl(time_ms):
    words = "--op all_reduce --gpus 8 --bytes 16384"
    assert time_ms(f"{words} --engine sglang") < time_ms(words) / 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--op attention --keys 8 --heads 32 --kv-heads 5 --head-dim 64", "5 does not divide 32"),
        (f"{ATTENTION} --keys 8 --queries 9", "keys includes the queries"),
        ("--op attention --keys 8 --heads 8", "head_dim is missing"),
        (f"{ATTENTION} --keys 8 --causal maybe", "0 or 1"),
        (EXPERTS.replace("128", "4") + " --tokens 1", "more active experts"),
        (f"{EXPERTS} --tokens 1 --expert 3", "3 does not divide 128"),
        (f"{EXPERTS} --tokens 1 --routing lumpy", "power-law-A"),
    ],
)
def test_an_impossible_one_is_refused_with_its_cause(gemmcast, words, cause):
    assert cause in gemmcast(f"predict {words} --device l40s", status=2).stderr


@pytest.mark.parametrize("command", ["train", "calibrate"])
def test_a_users_rows_are_learnt(gemmcast, ask, timings, command):
    gemmcast(f"{command} timings.csv --device rtx-4090 -o mine.model")
    words = "--op attention --keys 6000 --heads 24 --head-dim 128 --batch 3 --device rtx-4090"
    (row,) = ask(f"predict {words} --model mine.model")
    assert row["pred_tflops"] == pytest.approx(60, rel=0.1)
    assert row["pred_power_w"] == pytest.approx(300, rel=0.1)
    assert (row["basis"], row["power_basis"]) == ("calibrated", "calibrated")
    if command == "calibrate":
        for other in (f"{EXPERTS} --tokens 9", f"{ATTENTION} --keys 99", "64x64x64"):
            line = f"predict {other} --device b200"
            assert ask(f"{line} --model mine.model") == ask(line)


def test_rows_are_evaluated_and_drawn(gemmcast, ask, timings, tmp_path):
    scores = ask("evaluate timings.csv --device rtx-4090 --split weights --show scores")[0]
    assert scores["rows"] == 45
    assert scores["median_error_pct"] < 10
    gemmcast("report timings.csv --device rtx-4090 -o report.html")
    assert "attention prefill" in (tmp_path / "report.html").read_text()


def test_devices_are_compared(ask, time_ms):
    for words in (f"{EXPERTS} --tokens 64 --tensor 2", "--op all_gather --gpus 4 --bytes 1e8"):
        slow, quick = ask(f"compare {words} --device l40s,h100-sxm")
        assert quick["pred_runtime_ms"] == time_ms(words)
        assert slow["share_of_best"] < quick["share_of_best"] == 1


def test_a_networks_time_and_basis_come_from_its_attention(ask, tmp_path, time_ms):
    attention = {"kind": "attention", "heads": 32, "kv_heads": 8, "head_dim": 128, "causal": True}
    operations = [attention | {"queries": 8192}, {"kind": "gemm", "m": 64, "n": 4096, "k": 4096}]
    (tmp_path / "w.json").write_text(json.dumps({"gemmcast_workload": 1, "operations": operations}))
    known, unknown = (
        ask(f"network w.json --device {device} --stack compiled")[0]
        for device in ("h100-sxm", "rtx-a6000")
    )
    assert known["pred_step_ms"] == pytest.approx(time_ms(f"{ATTENTION} --keys 8192"), rel=0.25)
    assert (known["basis"], unknown["basis"]) == ("calibrated", "specification")


def test_python_asks_the_same(package, time_ms):
    shape = {"heads": 32, "kv_heads": 8, "head_dim": 128, "keys": 512, "dtype": "bf16"}
    answer = package.predict(op="attention", causal=False, device="h100-sxm", **shape)
    assert answer.runtime_ms == time_ms(f"{ATTENTION} --keys 512 --causal 0")
    (row,) = package.compare(op="attention", causal=False, device="h100-sxm", **shape)
    assert row.runtime_ms == answer.runtime_ms
