"""`-o` destroys nothing that cannot be made again."""

import json
import os
import signal
import subprocess
import time

import pytest

ROWS = "m,n,k,runtime_ms\n2048,2048,2048,0.26\n4096,4096,4096,2.0\n8192,8192,8192,16\n"


@pytest.fixture(autouse=True)
def few_rows(tmp_path):
    (tmp_path / "a.csv").write_text(ROWS)


def test_a_second_calibration_keeps_the_first_ones_rows(gemmcast, ask, tmp_path):
    model = tmp_path / "my.model"
    for _ in range(2):
        gemmcast("calibrate a.csv --device l40s -o my.model")
    before = model.read_bytes()
    refusal = gemmcast("calibrate a.csv --device a10 -o my.model", status=2).stderr
    assert "--model my.model" in refusal and model.read_bytes() == before

    model.chmod(0o600)
    gemmcast("calibrate a.csv --device a10 --model my.model -o my.model")
    assert model.stat().st_mode & 0o777 == 0o600
    (answer,) = ask("predict 4096x4096x4096 --device l40s --model my.model")
    assert answer["pred_runtime_ms"] == pytest.approx(2, rel=0.1)


def test_rows_that_a_model_holds_are_no_new_evidence(gemmcast, tmp_path):
    model = tmp_path / "my.model"
    gemmcast("calibrate a.csv --device l40s -o my.model")
    before = model.read_bytes()
    again = gemmcast("calibrate a.csv --device l40s --model my.model -o my.model")
    assert "already holds 3" in again.stderr and model.read_bytes() == before

    added = "1024,1024,1024,0.05\n"
    (tmp_path / "grown.csv").write_text(ROWS + added)
    (tmp_path / "added.csv").write_text("m,n,k,runtime_ms\n" + added)
    for name in ("grown", "added"):
        gemmcast(f"calibrate {name}.csv --device l40s --model my.model -o {name}.model")
    grown, alone = ((tmp_path / f"{name}.model").read_bytes() for name in ("grown", "added"))
    assert grown == alone != before


@pytest.mark.parametrize("command", ["calibrate", "report", "import"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"model_type": "llama"}),
        json.dumps({"device": "mine", "base": "l40s"}),
        "constant,value\nvllm.step_us,900\n",
        "config,device,tpot_ms\nllama-3.1-8b,l40s,20\n",
        "m,n,k,runtime_ms\n64,64,64,0.01\n",
    ],
)
def test_another_file_is_not_replaced(gemmcast, tmp_path, command, text):
    (tmp_path / "other").write_text(text)
    assert "overwrite" in gemmcast(f"{command} a.csv --device l40s -o other", status=2).stderr
    assert (tmp_path / "other").read_text() == text


@pytest.mark.parametrize("command", ["train", "report", "import"])
def test_a_command_runs_twice_and_with_more_rows(gemmcast, tmp_path, command):
    for rows in (ROWS, ROWS, ROWS + "512,512,512,0.02\n"):
        (tmp_path / "a.csv").write_text(rows)
        gemmcast(f"{command} a.csv --device l40s -o out")
        assert (tmp_path / "out").stat().st_size > len(rows)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_command_leaves_no_draft(build, tmp_path, stop):
    line = [build / "gemmcast", "import", "-", "--device", "l40s", "-o", "out.csv"]
    # A shell's background job starts with SIGINT ignored.
    heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(line, cwd=tmp_path, stdin=subprocess.PIPE, text=True, **heed) as process:
        # More than it reads ahead, and the pipe stays open, so it waits with its draft begun.
        process.stdin.write(ROWS + "64,64,64,0.01\n" * 400_000)
        process.stdin.flush()
        deadline = time.monotonic() + 60
        while len(os.listdir(tmp_path)) == 1:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.wait() == -stop
    assert os.listdir(tmp_path) == ["a.csv"]


def test_python_does_not_save_over_other_rows(package, tmp_path):
    package.calibrate(tmp_path / "a.csv", device="l40s").save(tmp_path / "my.model")
    with pytest.raises(package.InputError, match="rows"):
        package.calibrate(tmp_path / "a.csv", device="a10").save(tmp_path / "my.model")
