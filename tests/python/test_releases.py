"""What each release offered, and what users stored with it, still works."""

import gzip
import json
import shutil
import sys

import pytest
from conftest import ROOT

sys.path.append(str(ROOT / "tools"))
from release.build import Build, keys_of  # noqa: E402


@pytest.fixture(params=sorted(ROOT.glob("tests/data/releases/*")), ids=lambda path: path.name)
def record(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads(gzip.decompress((tmp_path / "record.json.gz").read_bytes()))


@pytest.fixture
def today(build, tmp_path):
    return Build(build, tmp_path)


def assert_holds(now, then, line):
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{line}: {key}")
    elif line.endswith("figures"):
        # The catalogue gains columns.
        assert all(figure in now for figure in then), line
    elif isinstance(then, list):
        assert len(now) == len(then), line
        for pair in zip(now, then, strict=True):
            assert_holds(*pair, line)
    elif line.endswith("origins"):
        assert set(then.split()) <= set(now.split()), line
    elif line.endswith("pred_energy_hi_j") and then is not None:
        # Released intervals could pass what the power limit allows.
        assert 0.8 * then < now <= 1.000001 * then, line
    else:
        assert now == (pytest.approx(then, rel=1e-6) if isinstance(then, float) else then), line


def test_stored_files_give_the_same_answers(record, today):
    answered = {line: answer for line, answer in record["answers"].items() if answer is not None}
    assert len(answered) > 80
    for line, answer in answered.items():
        assert_holds(today.answer(line), answer, line)


def test_every_command_keeps_its_json_keys(record, today):
    for released, keys in record["keys"].items():
        if "--fit" in released:
            continue
        line = released.replace("--constants", "--model")
        assert set(keys) <= set(keys_of(json.loads(today.run(f"{line} --format json")))), line
        for scratch in today.files.glob("scratch.*"):
            scratch.unlink()


@pytest.mark.parametrize("kind", ["flags", "routes"])
def test_names_are_still_offered(record, today, kind):
    kept = {name for name in record[kind] if not name.endswith((" --fit", " --constants"))}
    assert kept and not kept - getattr(today, kind)()


@pytest.mark.parametrize(
    "stored, runs, flags",
    [
        ("constants.csv", "timings.csv", "--device a40"),
        ("engines.csv", "served.csv", ""),
        ("frameworks.csv", "trainings.csv", ""),
    ],
)
def test_a_constants_file_opens_as_a_model_that_suits_its_runs(record, today, stored, runs, flags):
    if not (today.files / stored).exists():
        pytest.skip(f"that release had no {stored}")
    own, usual = (
        today.answer(f"evaluate {runs} {flags} --model {model}")[0]["mean_error_pct"]
        for model in (stored, "built-in")
    )
    # These made-up timings are beyond an A40: the release itself was 53.7% off with this file.
    is_out_of_reach = stored == "constants.csv" and not (today.files / "engines.csv").exists()
    assert own < (1.05 * 53.7 if is_out_of_reach else max(10, 0.75 * usual))


def test_the_python_package_keeps_its_names(record, today, package):
    assert not set(record["python_names"]) - today.python_names()


def test_a_measurement_file_takes_more_rows(record, gemmcast, tmp_path):
    before = (tmp_path / "measured.csv").read_text()
    line = "measure 24x24x24 --device host -o measured.csv"
    if "operands" not in before:
        assert "no column operands" in gemmcast(f"{line} --operands constant", 2).stderr
    gemmcast(line)
    after = (tmp_path / "measured.csv").read_text()
    assert after.startswith(before) and after.count("\n") == before.count("\n") + 1
