"""What separates labs: timers, operands, sums, weights and a kernel's alignment."""

import csv
import io

import pytest


@pytest.fixture
def time_ms(ask):
    return lambda line: ask(f"predict {line}")[0]["pred_runtime_ms"]


def test_a_timer_adds_microseconds(time_ms):
    short = "256x256x256 --device h100-sxm --regime cold"
    assert time_ms(f"{short} --timer profiler") == time_ms(short)
    assert 0.002 < time_ms(f"{short} --timer events") - time_ms(short) < 0.01
    long = "8192x8192x8192 --device h100-sxm --regime cold"
    assert time_ms(f"{long} --timer events") == pytest.approx(time_ms(long), rel=0.02)


def test_constant_operands_draw_less_and_escape_the_limit(ask):
    def both(shape):
        line = f"predict {shape} --device h100-sxm --regime sustained --operands"
        return ask(f"{line} constant")[0], ask(f"{line} random")[0]

    constant, random = both("8192x8192x8192")
    assert constant["pred_runtime_ms"] < 0.95 * random["pred_runtime_ms"]
    constant, random = both("1024x1024x1024")
    assert constant["pred_power_w"] < 0.9 * random["pred_power_w"]


def test_fp16_sums_help_geforce_boards_only(time_ms):
    def gain(device):
        line = f"4096x4096x4096 --device {device}"
        return time_ms(line) / time_ms(f"{line} --accumulate fp16")

    assert 1.3 < gain("rtx-4090") < 2.1
    assert gain("a100-sxm-80gb") == 1


# At four bits, the model has an A100 bound by computing, so it gains less.
@pytest.mark.parametrize(("device", "gain"), [("a100-sxm-80gb", 1.2), ("h100-sxm", 1.5)])
def test_narrow_weights_stream_sooner(time_ms, device, gain):
    decode = f"1x16384x16384 --device {device} --dtype bf16 --regime cold"
    wide, eight, four = (time_ms(f"{decode} --weights {name}") for name in ("bf16", "int8", "int4"))
    assert wide == time_ms(decode) and 1.5 * eight < wide and gain * four < eight
    assert time_ms(f"{decode} --weights mxfp4") == pytest.approx(four, rel=0.1)


def test_narrow_weights_compute_no_sooner(time_ms, gemmcast):
    prefill = "8192x8192x8192 --device a100-sxm-80gb --dtype bf16"
    assert time_ms(f"{prefill} --weights int4") > 0.9 * time_ms(prefill)
    refusal = gemmcast("predict 8x8x8 --device h100-sxm --dtype fp8 --weights bf16", 2).stderr
    assert "wider than the dtype" in refusal


def test_weight_bits_ask_for_quantised_gemms(ask):
    def step_ms(flags):
        line = f"network llama-3.1-8b --device l40s --stack compiled --seq 1 {flags}"
        return ask(line)[0]["pred_step_ms"]

    assert step_ms("--weight-bits 4") < 0.8 * step_ms("--weight-bits 8") < 0.64 * step_ms("")


@pytest.mark.parametrize("device", ["a100-sxm-80gb", "rtx-2080-ti", "rtx-4090"])
def test_a_kernel_for_narrow_accesses_is_slower(time_ms, device):
    line = (
        f"4096x4096x4096 --device {device} --kernel cutlass_tensorop_s1688gemm_f16_128x128_32x2_tn"
    )
    assert 1.9 < time_ms(f"{line}_align1") / time_ms(f"{line}_align8") < 3.1


def test_a_second_long_thin_gemm_does_not_lose_the_split(time_ms):
    line = "64x64x65536 --device a100-sxm-80gb --dtype fp32"
    assert time_ms(f"{line} --batch 2") <= 2.5 * time_ms(line)


def test_columns_flags_and_python_agree(ask, package, tmp_path):
    import pandas as pd

    cells = {"weights": "int4", "timer": "events", "operands": "constant", "accumulate": "fp16"}
    frame = pd.DataFrame([{"m": 16, "n": 4096, "k": 4096, **cells}])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    flags = " ".join(f"--{name} {value}" for name, value in cells.items())
    (by_flag,) = ask(f"predict 16x4096x4096 --device rtx-4090 {flags}")
    assert cells.items() <= by_flag.items()
    for time_ms in (
        ask("predict --input rows.csv --device rtx-4090")[0]["pred_runtime_ms"],
        package.predict(frame, device="rtx-4090").pred_runtime_ms[0],
        package.predict(16, 4096, 4096, device="rtx-4090", **cells).runtime_ms,
    ):
        assert time_ms == pytest.approx(by_flag["pred_runtime_ms"], rel=1e-4)


def test_a_file_that_uses_the_names_for_something_else_opens(gemmcast, time_ms, tmp_path):
    lines = ["m,n,k,weights,timer,engine", *["512,512,512,q_proj,0.25,mine"] * 3]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    result = gemmcast("predict --input rows.csv --device l4 --format csv")
    assert result.stderr.count("are not read") == 3
    row = next(csv.DictReader(io.StringIO(result.stdout)))
    assert row["weights"] == "q_proj"
    assert float(row["pred_runtime_ms"]) == pytest.approx(time_ms("512x512x512 --device l4"), 1e-4)


def test_measure_says_its_timer_and_refuses_what_it_cannot_run(gemmcast, ask, tmp_path):
    rows = ask("measure 32x32x32 --device host --regime cold,call")
    assert {row["regime"]: row["timer"] for row in rows} == {"cold": "loop", "call": "host"}
    (tmp_path / "rows.csv").write_text("m,n,k,weights\n32,32,32,int4\n")
    assert "quantised weights" in gemmcast("measure --input rows.csv --device host", 2).stderr


@pytest.mark.parametrize("mode", ["infer", "train"])
def test_no_network_beats_the_peak(ask, mode):
    line = f"compare vgg16 --device all --dtype fp32 --batch 256 --stack compiled --mode {mode}"
    peaks = {row["device"]: row for row in ask("devices")}
    for row in ask(line):
        rates = [peaks[row["device"]][f"fp32_{unit}tflops"] for unit in ("", "matrix_")]
        assert row["pred_tflops"] <= max(
            float(rate) for rate in rates if rate not in (None, "none")
        )
