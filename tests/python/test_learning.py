import resource
from pathlib import Path

import pytest


@pytest.mark.parametrize("command", ["train", "calibrate"])
def test_a_model_learns_and_remembers_a_users_device(gemmcast, ask, rows, tmp_path, command):
    (tmp_path / "gpu.json").write_text('{"device": "my-gpu", "base": "a40", "sm_count": 80}')
    gemmcast(f"{command} {rows.name} --device gpu.json -o my.model")
    (tmp_path / "gpu.json").unlink()
    (answer,) = ask("predict 3072x3072x3072 --device my-gpu --model my.model")
    assert answer["pred_tflops"] == pytest.approx(50, rel=0.1)
    assert answer["pred_power_w"] == pytest.approx(200, rel=0.05)
    assert (answer["basis"], answer["power_basis"]) == ("calibrated", "calibrated")


def test_observations_are_never_inputs(gemmcast, rows, tmp_path):
    gemmcast("train rows.csv --device a40 -o with.model")
    rows.write_text(
        "".join(line.rsplit(",", 1)[0] + "\n" for line in rows.read_text().splitlines())
    )
    gemmcast("train rows.csv --device a40 -o without.model")
    assert (tmp_path / "with.model").read_bytes() == (tmp_path / "without.model").read_bytes()


def test_train_names_the_rows_that_look_wrong(gemmcast, rows):
    rows.write_text(rows.read_text() + "8192,8192,8192,0.001,200,0\n")
    report = gemmcast("train rows.csv --device a40 -o my.model").stderr
    assert "above the device's peak" in report
    assert "rows.csv:62" in report


def test_nothing_is_lost_when_a_model_cannot_be_written(gemmcast, rows, tmp_path):
    gemmcast("train rows.csv --device a40 -o rows.csv", status=2)
    assert rows.read_text().startswith("m,n,k")
    gemmcast("train rows.csv --device a40 -o my.model")
    before = (tmp_path / "my.model").read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = gemmcast("train rows.csv --device a40 -o my.model", status=1, preexec_fn=limit_files)
    assert "cannot write my.model" in result.stderr
    assert (tmp_path / "my.model").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my.model", "rows.csv"]


def test_evaluate_scores_every_target_on_every_row(ask, rows):
    scores = ask(f"evaluate {rows.name} --device a40")
    assert {(one["target"], one["device"], one["rows"]) for one in scores} == {
        (target, device, 60)
        for target in ("runtime_ms", "power_w", "energy_j", "tflops")
        for device in ("all", "a40")
    }
    runtime = scores[0]
    assert runtime["r2"] > 0.95
    assert runtime["median_error_pct"] <= runtime["p90_error_pct"] < 10
    assert runtime["interval_coverage_pct"] > 70
    assert runtime["worst_rows"][0]["row"].startswith("rows.csv:")
    assert runtime["feature_importance"][0]["importance_pct"] > 0


def test_only_a_random_split_warns_of_twins(gemmcast, rows):
    line = f"evaluate {rows.name} --device a40 --preset paper"
    assert "twin" in gemmcast(f"{line} --split random").stderr
    assert "twin" not in gemmcast(line).stderr
    assert "at least 2 devices" in gemmcast(f"{line} --split device", status=2).stderr


def test_the_papers_model_gives_no_interval(gemmcast, ask, rows):
    gemmcast(f"train {rows.name} --device a40 --preset paper -o paper.model")
    (answer,) = ask("predict 3072x3072x3072 --device a40 --model paper.model")
    assert answer["pred_power_w"] == pytest.approx(200)
    assert answer["pred_runtime_lo_ms"] is None


def test_a_model_of_format_1_keeps_its_answers(ask):
    """The file holds a fit to the `rows` fixture. Later versions must open it and answer alike."""
    model = Path(__file__).parents[1] / "data" / "format-1.model"
    with model.open("rb") as stored:
        (answer,) = ask("predict 3000x3072x3072 --device my-gpu --model -", stdin=stored)
    assert answer["pred_runtime_ms"] == pytest.approx(1.162382, rel=1e-4)
    assert answer["basis"] == "calibrated"
