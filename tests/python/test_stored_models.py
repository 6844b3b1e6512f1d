import json

import pytest
from conftest import ROOT


def test_a_calibrated_model_is_small(gemmcast, tmp_path):
    sizes = [(96 * at, 4096 - 56 * at, 512 * (1 + at % 7)) for at in range(1, 65)]
    lines = [f"{m},{n},{k},{0.005 + 2 * m * n * k / 50e9},200" for m, n, k in sizes]
    (tmp_path / "rows.csv").write_text("\n".join(["m,n,k,runtime_ms,power_w", *lines]))
    gemmcast("calibrate rows.csv --device l40s -o mine.model")
    assert (tmp_path / "mine.model").stat().st_size < 200_000


def test_a_model_of_an_earlier_base_is_fitted_again_from_its_rows(gemmcast, ask):
    """Its rows are made up, of an A40 that does 50 TFLOP/s."""
    stored = ROOT / "tests/data/format-2-earlier-base.model"
    question = "predict 4096x4096x4096 --device a40 --model"
    assert "fitted again" in gemmcast(f"{question} {stored}").stderr
    assert ask(f"{question} {stored}")[0]["pred_tflops"] == pytest.approx(50, rel=0.05)
    gemmcast(f"calibrate --model {stored} -o renewed.model")
    assert "fitted again" not in gemmcast(f"{question} renewed.model").stderr
    assert ask(f"{question} renewed.model") == ask(f"{question} {stored}")


def test_a_devices_name_changes_no_answer(gemmcast, ask, rows, tmp_path):
    def answer(name):
        (tmp_path / "gpu.json").write_text(json.dumps({"device": name, "base": "rtx-4090"}))
        gemmcast(f"calibrate rows.csv --device gpu.json -o {name}")
        return ask(f"predict 3000x900x2000 --device {name} --model ./{name}")[0] | {"device": ""}

    assert answer("rtx-4099") == answer("lab-gpu")


def test_a_sources_label_changes_no_answer(gemmcast, ask, tmp_path):
    def answer(source):
        lines = [f"{source},{64 * at},512,512,{0.004 + at / 2000},{90 + at}" for at in range(1, 25)]
        (tmp_path / "rows.csv").write_text("\n".join(["source,m,n,k,runtime_ms,power_w", *lines]))
        gemmcast("train rows.csv --device a40 -o mine.model")
        return ask("predict 700x512x512 --device a40 --model mine.model")

    assert answer("mine") == answer("aic-mine") == answer("autoheuristic")
