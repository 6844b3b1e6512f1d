import csv
import io
import sys
import types

import pytest


def test_the_ranking_is_ordered_and_holds_the_vendor_library(ask):
    rows = ask("tune 512x4096x4096 --device a100-sxm-80gb")
    assert [row["rank"] for row in rows] == list(range(1, len(rows) + 1))
    times = [row["pred_runtime_ms"] for row in rows]
    assert times == sorted(times)
    (vendor,) = (row for row in rows if row["kernel"] == "cublas")
    assert vendor["gain_over_default"] == 1
    assert rows[0]["gain_over_default"] == pytest.approx(vendor["pred_runtime_ms"] / times[0])
    only = ask("tune 512x4096x4096 --device a100-sxm-80gb --kernel triton --top 3")
    assert [row["kernel"] for row in only] == ["triton"] * 3


def test_predict_gives_the_same_answers_for_its_rows(gemmcast, ask):
    table = gemmcast("tune 96x4096x4096 --device h100-sxm --format csv").stdout
    again = ask("predict --input -", input=table)
    for row, answer in zip(csv.DictReader(io.StringIO(table)), again, strict=True):
        assert answer["pred_runtime_ms"] == pytest.approx(float(row["pred_runtime_ms"]), rel=1e-5)


def test_a_users_list_and_a_file_of_shapes(ask, tmp_path):
    (tmp_path / "own.csv").write_text("tile_m;tile_n;tile_k\n64;64;32\n128;128;32\n512;512;128\n")
    (tmp_path / "shapes.csv").write_text("m,n,k,count\n64,512,4096,100\n8192,8192,8192,1\n")
    flags = "--device a100 --kernel triton --candidates own.csv"
    assert [row["tile_m"] for row in ask(f"tune shapes.csv {flags} --top 1")] == [64, 128]
    assert len({row["tile_m"] for row in ask(f"tune --input shapes.csv {flags} --cover 1")}) == 1


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("64x64x64 --device mi300x --kernel cutlass", 2, "architecture"),
        ("64x64x64 --device a100 --kernel mine", 2, "--candidates"),
        ("64x64x64 --device a100 --objective speed", 2, "time, energy, edp"),
        ("64x64x64 --device a100 --kernel triton --emit cmake", 2, "--kernel cutlass"),
        ("64x64x64 --device host --objective energy", 2, "no power"),
        ("64x64x64 --device a100 --max-slowdown 3", 2, "--sweep"),
        ("64x64x64 --device apple-m1 --verify 2", 1, "error"),
    ],
)
def test_refusals_name_their_cause(gemmcast, line, status, cause):
    assert cause in gemmcast(f"tune {line}", status).stderr


def test_verify_measures_and_reorders(ask):
    rows = ask("tune 192x192x192 --device host --kernel blocked --threads 1 --verify 3 --top 5")
    measured = [row["runtime_ms"] for row in rows]
    assert measured[:3] == sorted(measured[:3])
    assert measured[3:] == [None, None]


def test_a_sweep_recommends_one_setting(ask):
    rows = ask("tune 8192x8192x8192 --device h100-sxm --sweep power-limit --max-slowdown 10%")
    (best,) = (row for row in rows if row["recommended"])
    assert best["power_limit_w"] < 700
    assert best["time_change_pct"] <= 10


def test_the_tile_study_has_the_papers_occupancy(ask):
    rows = ask("tune 4096x4096x4096 --device rtx-4070 --tile-study")
    assert [row["tile_m"] for row in rows] == list(range(1, 33))
    assert [rows[tile - 1]["blocks_per_sm"] for tile in (1, 4, 8, 16, 32)] == [24, 24, 24, 6, 1]
    assert (rows[15]["rank"], rows[15]["smem_bytes"]) == (1, 2048)


def test_triton_configs_are_python(gemmcast, ask, monkeypatch):
    triton = types.SimpleNamespace(Config=lambda blocks, **options: blocks | options)
    monkeypatch.setitem(sys.modules, "triton", triton)
    line = "tune 16x4096x4096 --device h100-sxm --kernel triton --top 4"
    names = {}
    exec(gemmcast(f"{line} --emit triton").stdout, names)
    emitted = [
        (c["BLOCK_N"], c["BLOCK_K"], c["num_stages"], c["num_warps"]) for c in names["configs"]
    ]
    assert emitted == [(r["tile_n"], r["tile_k"], r["stages"], r["p_warps"]) for r in ask(line)]


def test_triton_has_the_tutorials_tile_and_no_tensor_cores_before_ampere(ask):
    def tiles(device):
        return ask(f"tune 8192x8192x8192 --device {device} --kernel triton")

    assert (128, 256, 64) in [(r["tile_m"], r["tile_n"], r["tile_k"]) for r in tiles("a100")]
    for device in ("t4", "v100-sxm"):
        assert tiles(device)[0]["pred_tflops"] < ask(f"devices {device}")[0]["fp32_tflops"]


def test_a_large_gemm_gets_a_large_tile_on_an_mi300x(ask):
    (best,) = ask("tune 8192x8192x8192 --device mi300x --kernel triton --top 1")
    assert best["tile_m"] * best["tile_n"] >= 256 * 128


def test_too_many_shapes_are_refused(gemmcast, tmp_path):
    (tmp_path / "many.csv").write_text("m,n,k\n" + "".join(f"{m},8,8\n" for m in range(1, 100_002)))
    assert "over 100000 distinct" in gemmcast("tune many.csv --device a100", 2).stderr
