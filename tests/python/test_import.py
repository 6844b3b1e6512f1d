"""The importers and the forgiving reader, on small files of our own."""

import csv
import gzip
import io
import json
import subprocess
from pathlib import Path

import pytest

FORMATS = Path(__file__).parents[1] / "data" / "formats"


def pick(rows, columns):
    return [tuple(row[column] for column in columns.split()) for row in rows]


@pytest.mark.parametrize("path", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_the_format_is_told_from_the_content_however_it_was_saved(gemmcast, tmp_path, path):
    plain = gemmcast(f"import {path} --device l4")
    assert f"of {path.name}\n" in plain.stderr
    saved = gzip.compress(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "saved").write_bytes(saved)
    with (tmp_path / "saved").open("rb") as stream:
        assert gemmcast("import - --device l4", stdin=stream).stdout == plain.stdout


def test_profiler_rows_are_decoded_counted_and_flagged(gemmcast):
    result = gemmcast(f"import {FORMATS}/cutlass-profiler-csv --device a100 --format json")
    assert pick(json.loads(result.stdout), "dtype layout tile_k split_k p_alignment x_status") == [
        ("bf16", "tn", 16, 2, 4, "ok"),
        ("fp16", "nt", 32, 1, 8, "incorrect"),
        ("fp32", "nn", None, None, None, "ok"),
    ]
    assert "1 row never ran, and so gave no measurement (line 4)" in result.stderr
    assert "complex" in result.stderr


def test_commands_take_a_profilers_file_directly(gemmcast, ask):
    line = f"calibrate {FORMATS}/cutlass-profiler-csv -o my.model"
    assert "pass --device" in gemmcast(line, 2).stderr
    assert ask(f"{line} --device rtx-4090")[0]["rows_read"] == 2
    assert ask(f"{line} --device rtx-4090 --keep-incorrect")[0]["rows_read"] == 3
    assert "is a power log" in gemmcast(f"train {FORMATS}/nvidia-smi-dmon -o m", 2).stderr


def test_a_result_that_is_printed_twice_counts_once(ask):
    console = ask(f"import {FORMATS}/cutlass-profiler-console --device h100")
    assert pick(console, "batch tile_n stages p_cluster_m runtime_ms") == [(3, 256, 4, 2, 0.0125)]
    search = ask(f"import {FORMATS}/amd-blas-bench")
    assert pick(search, "device regime runtime_ms") == [("mi300x", "cold", 0.02)]


@pytest.mark.parametrize("name", ["cutlass-profiler-csv", "tunableop-results"])
def test_tools_that_rotate_their_buffers_give_cold_rows(ask, name):
    assert {row["regime"] for row in ask(f"import {FORMATS}/{name} --device l4")} == {"cold"}
    rows = ask(f"import {FORMATS}/{name} --device l4 --regime burst")
    assert {row["regime"] for row in rows} == {"burst"}


def test_a_split_run_of_nccl_tests_has_the_size_of_one_group(ask):
    text = (FORMATS / "nccl-tests").read_text()
    assert pick(ask("import -", input=text), "gpus nodes")[0] == (4, 2)
    for rank in "23":
        text = text.replace(f"Rank  {rank} Group  0", f"Rank  {rank} Group  1")
    assert pick(ask("import -", input=text), "gpus nodes")[0] == (2, 1)


def listing(name, capability, sms, clock_mhz, memory_mhz, bus_bits, integrated="No"):
    return f"""Device 0: "{name}"
  CUDA Capability Major/Minor version number:    {capability}
  Total amount of global memory:                 40000 MBytes (41943040000 bytes)
  ({sms:03}) Multiprocessors, (128) CUDA Cores/MP:    {128 * sms} CUDA Cores
  GPU Max Clock rate:                            {clock_mhz} MHz
  Memory Clock rate:                             {memory_mhz} Mhz
  Memory Bus Width:                              {bus_bits}-bit
  L2 Cache Size:                                 26214400 bytes
  Integrated GPU sharing Host Memory:            {integrated}
"""


@pytest.mark.parametrize("name", ["NVIDIA H100 80GB HBM3 MIG 3g.40gb", "NVIDIA GH200 MIG 3g.48gb"])
def test_a_mig_slice_has_the_rate_of_its_boards_sms(ask, name):
    (device,) = ask("import -", input=listing(name, "9.0", 60, 1980, 2619, 2560))
    assert device["bf16_tflops"] == pytest.approx(989 * 60 / 132, rel=0.02)
    assert device["memory_gb_s"] == pytest.approx(3350 / 2, rel=0.01)


def test_an_integrated_gpus_rate_of_transfers_is_not_doubled(ask):
    (device,) = ask("import -", input=listing("NVIDIA GB11", "12.1", 48, 2418, 8533, 256, "Yes"))
    assert device["memory_gb_s"] == pytest.approx(273, rel=0.01)


def test_calls_are_counted_and_predicted_as_the_framework_sees_them(gemmcast, ask):
    assert pick(
        ask(f"import {FORMATS}/cublaslt-log"), "m n k batch dtype layout c_layout count"
    ) == [
        (4096, 8, 64, 1, "fp16", "tn", "n", 2),
        (10, 30, 20, 5, "tf32", "tt", "t", 1),
    ]
    result = gemmcast(f"predict {FORMATS}/cublaslt-log --device a100 --format json")
    (direct,) = ask("predict 8x4096x64 --device a100")
    assert json.loads(result.stdout)[0]["pred_total_ms"] == pytest.approx(
        2 * direct["pred_runtime_ms"]
    )
    assert "Total for 3 calls of 2 shapes" in result.stderr
    assert pick(ask(f"tune {FORMATS}/tunableop-untuned --device a100 --top 1"), "m n") == [
        (16, 4096)
    ]


def test_power_is_integrated_over_the_real_times(ask):
    line = f"import {FORMATS}/nvidia-smi-query"
    rows = ask(line)
    assert [row["energy_j"] for row in rows] == pytest.approx([110, 200])
    assert [row["duration_s"] for row in rows] == pytest.approx([4, 4])
    assert ask(f"{line} --from 0.5 --to 2")[0]["energy_j"] == pytest.approx(12.5 + 30)
    assert ask(f"{line} --to 23:59:59.5")[0]["energy_j"] == pytest.approx(7.5)
    assert ask(f"import {FORMATS}/nvidia-smi-dmon")[0]["energy_j"] == 300


def test_amd_smi_is_read_in_columns_and_as_csv(ask):
    monitor = (
        "timestamp,gpu,xcp,power_usage,max_power,gfx_clk\n"
        "1790000000,0,0,100,750,200\n1790000000,1,0,200,750,2000\n"
        "1790000002,0,0,300,750,1800\n1790000002,1,0,400,750,2100\n1790000004,0,0,3"
    )
    metric = monitor.replace("xcp,power_usage", "vcn_activity,socket_power")
    metric = metric.replace("gfx_clk", "gfx_0_clk").replace(",0,100,", ',"[0, 0]",100,')
    for text in ((FORMATS / "amd-smi").read_text(), monitor, metric, monitor.replace(",", ";")):
        rows = ask("import -", input=text)
        found = [(row["gpu"], row["energy_j"], row["mean_clock_mhz"]) for row in rows]
        assert found == [(0, 400, 1000), (1, 600, 2050)]


def test_dcgmi_has_energy_once_its_times_are_known(ask):
    line = f"import {FORMATS}/dcgmi-dmon"
    assert [(row["mean_power_w"], row["energy_j"]) for row in ask(line)] == [
        (200, None),
        (60, None),
    ]
    assert [row["energy_j"] for row in ask(f"{line} --interval 0.5s")] == [200, 30]
    stamped = "10.0 #Entity POWER\n10.0 ID W\n10.0 GPU 3 100.0\n12.5 GPU 3 300.0\n"
    assert [(row["gpu"], row["energy_j"]) for row in ask("import -", input=stamped)] == [(3, 500)]


def test_gpus_in_turn_are_told_apart_without_an_index(ask):
    log = "".join(
        f"2026/01/01 00:00:0{second}.00{gpu}, {100 * (gpu + 1)}.00 W\n"
        for second in range(5)
        for gpu in range(3)
    )
    assert [row["energy_j"] for row in ask("import -", input=log)] == pytest.approx(
        [400, 800, 1200]
    )


def test_a_listing_is_a_device_file(gemmcast, ask):
    gemmcast(f"import {FORMATS}/devicequery -o gpu.json")
    gemmcast(f"import {FORMATS}/devicequery -o gpu.csv")
    answers = [
        ask(f"predict 4096x4096x4096 --device {path}")
        for path in ("gpu.json", "gpu.csv", FORMATS / "devicequery")
    ]
    assert answers[0] == answers[1] == answers[2]
    assert pick(ask("devices gpu.json"), "device sm_count memory_gb_s") == [
        ("rtx-4060-ti", 34, 288)
    ]


def test_links_collectives_and_benchmarks(ask):
    links = ask(f"import {FORMATS}/nvidia-smi-topo")
    assert pick(links[:2], "gpu_to link bandwidth_gb_s") == [(1, "NV4", 100), (2, "SYS", 19.2)]
    assert pick(ask(f"import {FORMATS}/p2p-bandwidth"), "bandwidth_gb_s latency_us") == [
        (20, 1.2),
        (21, 1.3),
    ]
    assert pick(ask(f"import {FORMATS}/nccl-tests"), "device op gpus nodes time_ms")[1] == (
        "l40s",
        "all_reduce",
        4,
        2,
        100,
    )
    assert pick(ask(f"import {FORMATS}/hpl"), "n gflops x_status") == [
        (20000, 100, "passed"),
        (10000, 111.13, "incorrect"),
    ]
    (result,) = ask(f"import {FORMATS}/phoronix")
    assert (result["value"], result["runs"], result["stderr"]) == (
        380,
        3,
        pytest.approx(2 / 3**0.5),
    )


@pytest.mark.parametrize(
    "table",
    [
        "M;N;K;Time (us);Power [W]\n1.024;512,0;64;1.500,0;70,5\n",
        "My results\n\nm\tn\tk\tlatency\tpower\n1024\t512\t64\t1.5 ms\t70.5 W\n",
        'size_m, size_n, size_k, elapsed_s, avg power (mW)\n"1,024",512.0,64,0.0015,70500\n',
        "# m,n,k,timeMs,power.draw [W],time stamp\n1024,512,64,1500 µs,70.5,[N/A]\n",
    ],
)
def test_other_names_and_units_give_the_clean_result(ask, table):
    (row,) = ask("import -", input=table)
    assert [row[name] for name in ("m", "n", "k", "runtime_ms", "power_w")] == pytest.approx(
        [1024, 512, 64, 1.5, 70.5]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("m,n,k,time\n1,2,3,4\n", "gives no unit"),
        ("m,n,k,time_us,latency_ms\n1,2,3,4,5\n", "could be meant instead"),
        ("m,n,k,runtime_ms\n1,2,3,4 W\n", "not a number"),
        ("| NVIDIA-SMI 550.54 Driver Version: 550.54 |\n", "screen of nvidia-smi"),
        ("\tGPU0\tGPU1\nGPU0\tX\tOK\nGPU1\tOK\tX\n", "topo -p2p"),
        ("2026/01/01 00:00:00.000, 5, 70.1\n", "no header"),
        ("m,n,k," + "x," * 5000 + "y\n", "4096 columns"),
        ("hello\n", "Nor is it in a format"),
    ],
    ids=range(8),
)
def test_doubtful_files_are_refused_with_the_cause(gemmcast, text, cause):
    assert cause in gemmcast("import -", 2, input=text).stderr


def test_a_device_file_gets_the_same_care(ask, tmp_path):
    (tmp_path / "a.json").write_text(
        '{"Name": "mine", "base": "l4", "TDP": "0.1 kW", "Memory (TB/s)": 0.4}'
    )
    (tmp_path / "b.csv").write_text("Name;Base;TDP (W);memory_gb_s\nmine;l4;100,0;400 GB/s\n")
    for path in ("a.json", "b.csv"):
        assert pick(ask(f"devices {path}"), "tdp_w memory_gb_s") == [(100, 400)]


@pytest.mark.parametrize(("filler", "cause"), [(b"\n", "400 times"), (b"7", "longer than 1 MiB")])
def test_a_gzip_bomb_is_refused(gemmcast, tmp_path, filler, cause):
    member = gzip.compress(filler * (1 << 24))
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"# gpu pwr\n") + member * 600)
    assert cause in gemmcast("import bomb.gz", 2).stderr


def test_an_endless_line_is_refused(gemmcast):
    with subprocess.Popen("tr '\\0' x < /dev/zero", shell=True, stdout=subprocess.PIPE) as endless:
        assert "longer than 1 MiB" in gemmcast("import -", 2, stdin=endless.stdout).stderr
        endless.stdout.close()


def test_text_stays_text_and_a_failed_import_loses_nothing(gemmcast, tmp_path):
    log = "timestamp,index,name,power.draw\n"
    log += "2026/01/01 00:00:00.000,0,=cmd|'/c calc'!A1\x1b]0;x\x07,5\n"
    for output in ("csv", "table"):
        assert "\x1b" not in gemmcast(f"import - --format {output}", input=log).stdout
    (row,) = csv.DictReader(io.StringIO(gemmcast("import -", input=log).stdout))
    assert row["name"].startswith("'=")
    (tmp_path / "kept.csv").write_text("precious")
    gemmcast("import - -o kept.csv", 2, input="m,n,k\n1,2,3\n1,2,x\n")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
