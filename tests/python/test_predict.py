import csv
import io
import json
import os

import pytest

FIXED_COLUMNS = [
    "pred_runtime_ms",
    "pred_runtime_lo_ms",
    "pred_runtime_hi_ms",
    "pred_power_w",
    "pred_energy_j",
    "pred_tflops",
    "basis",
    "power_basis",
]
MAIN_JOB = "predict 4096x11008x4096 --device h100-sxm --dtype bf16"


def test_the_main_job_gives_an_answer_that_hangs_together(ask):
    (answer,) = ask(MAIN_JOB)
    assert answer["pred_runtime_lo_ms"] < answer["pred_runtime_ms"] < answer["pred_runtime_hi_ms"]
    assert 550 < answer["pred_tflops"] < 850
    assert answer["pred_energy_j"] == pytest.approx(
        answer["pred_power_w"] * answer["pred_runtime_ms"] / 1000
    )
    assert (answer["basis"], answer["power_basis"]) == ("calibrated", "specification")
    assert answer["tile_m"] is None


def test_explain_shows_the_working(gemmcast, ask):
    text = gemmcast(f"{MAIN_JOB} --explain").stdout
    for word in (
        "90% interval",
        "TFLOP/s",
        "peak",
        "bound",
        "basis",
        "operations",
        "bytes",
        "intensity",
        "tile",
        "waves",
        "occupancy",
        "clock",
        "learned",
    ):
        assert word in text
    (answer,) = ask(f"{MAIN_JOB} --explain")
    assert answer["operations"] == 2 * 4096 * 11008 * 4096
    assert answer["physical_runtime_ms"] * answer["learned_runtime_factor"] == pytest.approx(
        answer["pred_runtime_ms"]
    )


def test_input_keeps_its_order_and_columns_across_chunks(gemmcast):
    table = "note,m,n,k,device\n" + "".join(
        f'"a, {m}",{m},64,64,{"t4" if m % 2 else ""}\n' for m in range(1, 5001)
    )
    output = gemmcast("predict --input - --device l4", input=table).stdout
    answers = list(csv.DictReader(io.StringIO(output)))
    assert list(answers[0])[:13] == ["note", "m", "n", "k", "device", *FIXED_COLUMNS]
    assert [row["note"] for row in answers] == [f"a, {m}" for m in range(1, 5001)]
    assert gemmcast("predict --input - --device l4", input=output).stdout == output


def test_measured_columns_are_never_read(ask):
    table = "m,n,k,runtime_ms,power_w,x_clock\n512,512,512,1,2,3\n512,512,512,junk,-1,\n"
    first, second = ask("predict --input - --device t4", input=table)
    assert [first[name] for name in FIXED_COLUMNS] == [second[name] for name in FIXED_COLUMNS]


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("300000x300000x300000 --device t4", "exceeds the 14.62 GiB of memory"),
        ("64x64x64 --device t4 --kernel triton --tile 256x256x128 --stages 5", "not to fit"),
        ("64x64x64 --device a100", "a100-sxm-80gb"),
    ],
)
def test_doubtful_questions_get_an_answer_and_a_warning(gemmcast, line, warning):
    result = gemmcast(f"predict {line} --format json")
    assert json.loads(result.stdout)[0]["pred_runtime_ms"] > 0
    assert warning in result.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0x8x8 --device t4", "must be positive"),
        ("-8x8x8 --device t4", "must be positive"),
        ("8x8xk --device t4", "not a number"),
        ("9223372036854775807x8x8 --device t4", "overflows"),
        ("8x8x8 --device t4 --batch 0", "--batch"),
        ("8x8x8 --device t4 --dtype fp8", "does not support dtype fp8"),
        ("8x8x8 --device t4 --power-limit 5", "power limit"),
        ("8x8x8 --device t4 --power-limit -5", "power limit"),
        ("8x8x8 --device t4 --power-limit 5000", "power limit"),
        ("8x8x8 --device t4 --format xml", "--format"),
        ("8x8x8 --device t4 --model nowhere", "nowhere"),
        ("8x8x8 --device t4 --frobnicate", "--frobnicate"),
        ("8x8x8 --device rtx4009", "rtx-4090"),
        ("8x8x8", "--device"),
        ("--input - --device t4", "standard input:3: k must be positive"),
        ("--input -", "missing column device"),
    ],
)
def test_bad_input_exits_2_with_its_cause(gemmcast, line, cause):
    result = gemmcast(f"predict {line}", status=2, input="m,n,k\n1,1,1\n1,1,0\n")
    assert cause in result.stderr
    assert not result.stdout


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("form", ["table", "csv"])
def test_a_full_disk_exits_1(gemmcast, form):
    with open("/dev/full", "w") as full:
        assert (
            "cannot write" in gemmcast(f"{MAIN_JOB} --format {form}", status=1, stdout=full).stderr
        )


@pytest.mark.parametrize("form", ["json", "csv"])
def test_what_devices_prints_is_a_device_file(gemmcast, ask, tmp_path, form):
    text = gemmcast(f"devices a40 --format {form}").stdout
    (tmp_path / f"mine.{form}").write_text(text.replace("a40", "mine"))
    (mine,), (original,) = (
        ask(f"predict 999x512x512 --device {name}") for name in (f"mine.{form}", "a40")
    )
    assert mine["device"] == "mine"
    assert mine["pred_runtime_ms"] == original["pred_runtime_ms"]
