"""Real output of other tools gives the facts that ../shared/formats/README.md states."""

import csv
import gzip

import pytest
from conftest import SHARED, needs_shared

pytestmark = needs_shared

# By file: the number of rows, then cells of the rows that are numbered.
FACTS = {
    "vllm-bench/gemma-31b_overloaded.json": (
        1,
        {0: "requests=1000 tpot_ms=127.17 output_tokens_per_s=380.66 rate=1"},
    ),
    "vllm-bench/llama-8b_appended_results.json": (
        12,
        {0: "tpot_ms=8.5647 output_tokens_per_s=120.81"},
    ),
    "vllm-bench/h200_nemotron_console.txt": (
        1,
        {0: "concurrency=1024 output_tokens_per_s=15828.3 ttft_ms=4490.58"},
    ),
    "vllm-bench/a100_qwen2-7b_one_request_console.txt": (
        1,
        {0: "concurrency=1 input_tokens=1024 tpot_ms=11.75"},
    ),
    "sglang-bench/a100_x8_llama-70b_console.txt": (
        1,
        {0: "engine=sglang requests=80 output_tokens=510.06 tpot_ms=26.09"},
    ),
    "sglang-bench/b200_x8_qwen3-235b_console.txt": (
        1,
        {0: "concurrency=1 input_tokens=610.1 ttft_ms=99.03"},
    ),
    "sglang-bench/qwen2.5-3b_infinity.jsonl": (
        1,
        {0: "concurrency=8 output_tokens_per_s=1418.54 tpot_ms=5.2025"},
    ),
    "gpperf/results.csv.gz": (16128, {}),
    "gpperf/execution_times_all.csv": (141, {0: "m=512 tile_m=8 runtime_ms=6.56141"}),
    "gpperf/power_usage_results_all.csv": (195, {0: "tile_m=1 x_process_power_w=32.038"}),
    "amd-blas-bench/hipblaslt_gfx950_fp8.txt": (
        1,
        {0: "m=4096 n=65536 k=14336 dtype=fp8 runtime_ms=2.35132 x_gflops=3273300"},
    ),
    "amd-blas-bench/hipblaslt_mi350x_bf16.txt": (
        1,
        {0: "m=1024 n=4096 layout=tn dtype=bf16 runtime_ms=0.0595638 x_gflops=576856"},
    ),
    "amd-blas-bench/hipblaslt_old_f16.txt": (1, {0: "k=896 dtype=fp16 runtime_ms=0.02454"}),
    "amd-blas-bench/rocblas_f16.txt": (
        1,
        {0: "m=7680 layout=nt dtype=None runtime_ms=6.7053 x_gflops=153728"},
    ),
    "cublaslt-log/bf16_fp8_48sm.log": (
        2,
        {0: "m=2048 n=32 k=1024 dtype=bf16 layout=nn", 1: "m=2048 n=32 k=1024 dtype=fp8 layout=tn"},
    ),
    "cublaslt-log/mxfp8_nvfp4_wrapped.log": (
        2,
        {0: "m=64 n=128 k=1088 layout=nt dtype=fp8", 1: "m=64 n=64 k=1088 layout=tn dtype=fp4"},
    ),
    "cublaslt-log/tf32_no_timestamp.log": (1, {0: "m=1000 dtype=tf32 layout=nn count=2"}),
    "cublaslt-log/v13.4_fp8_info_line.log": (1, {0: "m=12288 n=32 k=5120 dtype=fp8 count=1"}),
    "cutlass-profiler-console/cutlass_readme_f16.txt": (
        1,
        {0: "m=3456 tile_m=256 tile_k=32 stages=2 runtime_ms=1.55948 x_gflops=74378.8"},
    ),
    "cutlass-profiler-console/failed_ansi_colours.txt": (0, {}),
    "cutlass-profiler-console/rtx4090_f16_with_csv_trailer.txt": (
        1,
        {0: "k=8192 runtime_ms=1.63447 x_gflops=168196"},
    ),
    "cutlass-profiler-console/sm90_f16_pingpong.txt": (
        1,
        {0: "tile_n=256 p_cluster_n=2 stages=4 runtime_ms=0.155846"},
    ),
    "cutlass-profiler-csv/a100_2022_f32_8192.csv": (
        15,
        {0: "m=8192 dtype=fp32 tile_k=8 stages=2 runtime_ms=62.6346"},
    ),
    "cutlass-profiler-csv/not_run_255_kernels.csv": (0, {}),
    "cutlass-profiler-csv/sm75_2026_sweep_head.gemm.csv": (
        9,
        {0: "m=128 n=512 dtype=fp16 runtime_ms=0.0514387 p_alignment=8", 3: "p_alignment=1"},
    ),
    "cutlass-profiler-csv/sm80_old_header_f16_incorrect.csv": (
        4,
        {0: "m=16384 runtime_ms=34.1575 x_status=incorrect"},
    ),
    "cutlass-profiler-csv/sm90_2025_blank_cluster.csv": (
        1,
        {0: "m=4352 dtype=bf16 tile_k=64 p_cluster_n=2 stages=7 x_status=incorrect"},
    ),
    "devicequery/a100_sxm4_40gb.txt": (
        1,
        {
            0: "compute_capability=8 sm_count=108 x_clock_mhz=1410 "
            "x_memory_clock_mhz=1215 x_bus_bits=5120 x_l2_bytes=41943040"
        },
    ),
    "devicequery/h100_sxm_x8.txt": (
        8,
        {
            7: "device=h100-sxm sm_count=132 x_clock_mhz=1980 "
            "x_memory_clock_mhz=2619 x_l2_bytes=52428800"
        },
    ),
    "devicequery/l40s.txt": (
        1,
        {0: "compute_capability=8.9 sm_count=142 x_clock_mhz=2520 x_l2_bytes=100663296"},
    ),
    "devicequery/t4.txt": (1, {0: "device=t4 sm_count=40 x_clock_mhz=1590 x_l2_bytes=4194304"}),
    "hpl/cpu_hpl23_progress_lines.txt": (
        1,
        {0: "n=384000 nb=384 p=1 q=2 time_s=4645.37 gflops=8126.1 x_status=passed"},
    ),
    "hpl/hpl_mxp_a100_x8.txt": (
        1,
        {0: "benchmark=hpl-mxp n=380000 gpus=8 gflops=878770 lu_gflops=1727300"},
    ),
    "hpl/hpl_nvidia_a100_x1.txt": (
        1,
        {0: "benchmark=hpl n=92160 nb=1024 time_s=30.73 gflops=16980"},
    ),
    "hpl/hpl_nvidia_x32.txt": (1, {0: "n=571392 gpus=32 gflops=1268000 per_gpu_gflops=39640"}),
    "nccl-tests/a100_x8_old_columns.txt": (
        34,
        {1: "bytes=0", 33: "gpus=8 time_ms=63.896 bus_gb_s=235.26 run_mean_bus_gb_s=68.4048"},
    ),
    "nccl-tests/h100_x16_two_nodes.txt": (
        31,
        {0: "time_ms=0.1358", 30: "gpus=16 nodes=2 time_ms=47.535 bus_gb_s=338.82"},
    ),
    "nccl-tests/k80_x2_two_nodes.txt": (11, {10: "op=all_reduce gpus=2 nodes=2 time_ms=1752.724"}),
    "nccl-tests/rtx2080ti_x2.txt": (
        28,
        {27: "time_ms=268.588 bus_gb_s=4 run_mean_bus_gb_s=2.05774"},
    ),
    "nvidia-smi-csv/a100_nounits_15ms.csv": (
        1,
        {0: "samples=1245 duration_s=16.722 max_power_w=190.77 energy_j=1775.9"},
    ),
    "nvidia-smi-csv/h100_all_fields_na.csv": (1, {0: "mean_power_w=631.95 energy_j=None"}),
    "nvidia-smi-csv/h100_x4_script_header.csv": (4, {2: "gpu=2 samples=3"}),
    "nvidia-smi-csv/noheader_units_5s.csv": (
        1,
        {0: "samples=300 max_power_w=34.43 duration_s=1499.923 energy_j=18437.1"},
    ),
    "nvidia-smi-dmon/date_time_no_power.txt": (1, {0: "mean_power_w=None energy_j=None"}),
    "nvidia-smi-dmon/h100_load.txt": (
        1,
        {0: "samples=5 mean_power_w=633.6 mean_clock_mhz=1980 energy_j=None"},
    ),
    "nvidia-smi-dmon/rtx2080super_windows_load.txt": (
        1,
        {0: "samples=5 mean_power_w=97 mean_clock_mhz=2055"},
    ),
    "nvidia-smi-dmon/two_gpus.txt": (
        2,
        {0: "mean_power_w=119", 1: "mean_power_w=159 mean_clock_mhz=1695"},
    ),
    "nvidia-smi-topo/a100_pcie_x4_nvlink_pairs.txt": (
        12,
        {0: "link=NV12", 1: "link=SYS", 11: "link=NV12"},
    ),
    "nvidia-smi-topo/a100_x8_nv12_spaces.txt": (56, {55: "link=NV12"}),
    "nvidia-smi-topo/x8_nv18_ansi_tabs.txt": (56, {0: "link=NV18"}),
    "nvidia-smi-topo/x8_pcie_only.txt": (
        56,
        {0: "link=PIX", 1: "link=NODE", 3: "gpu_to=4 link=SYS"},
    ),
    "p2p-bandwidth/a100_pcie_x4_nvlink_pairs.txt": (
        12,
        {0: "bandwidth_gb_s=275.07 latency_us=2.25", 1: "bandwidth_gb_s=21.62"},
    ),
    "p2p-bandwidth/a100_x8_one_matrix.txt": (56, {0: "bandwidth_gb_s=274.55 latency_us=None"}),
    "p2p-bandwidth/rtx2080ti_x2_no_p2p.txt": (
        2,
        {0: "bandwidth_gb_s=5.72 latency_us=14.99 peer_access=0"},
    ),
    "phoronix-composite/NOT_pytorch_cpu_tests_v10.8.6.xml": (
        4,
        {0: "benchmark=pts/tinymembench-1.0.2 value=15101 unit=MB/s higher_is_better=1 runs=9"},
    ),
    "phoronix-composite/NOT_pytorch_simdjson_v10.8.4.xml": (7, {0: "value=1.36 unit=GB/s"}),
    "tunableop/results_bf16_default_only.csv": (
        6,
        {5: "dtype=bf16 layout=tn m=8192 runtime_ms=1.32163"},
    ),
    "tunableop/results_bias_and_batched.csv": (
        56,
        {0: "dtype=fp32 m=1024 n=1000 k=12544 runtime_ms=77.281"},
    ),
    "tunableop/untuned_one_row.csv": (1, {0: "dtype=fp32 layout=nn k=1024 count=1"}),
}
LOOK_ALIKE = "nvidia-smi-topo/NOT_topo_m_p2p_status.txt"


@pytest.fixture
def sample(ask):
    return lambda name: ask(f"import {SHARED}/formats/{name} --device rtx-4070")


@pytest.mark.parametrize("name", FACTS)
def test_a_sample_gives_its_facts(sample, name):
    rows = sample(name)
    count, facts = FACTS[name]
    assert len(rows) == count
    for number, pairs in facts.items():
        for column, expected in (pair.split("=") for pair in pairs.split()):
            if expected[0].isdigit():
                assert float(rows[number][column]) == pytest.approx(float(expected), rel=3e-5)
            else:
                assert str(rows[number][column]) == expected


def test_facts_that_span_rows(gemmcast, ask, sample):
    kernels = sample("cutlass-profiler-csv/a100_2022_f32_8192.csv")
    assert sum(row["dtype"] != "fp32" for row in kernels) == 9
    assert min(kernels, key=lambda row: row["runtime_ms"])["dtype"] == "fp16"
    gpus = sample("nvidia-smi-csv/h100_x4_script_header.csv")
    assert sum(row["energy_j"] for row in gpus) == pytest.approx(238.589, rel=1e-5)
    assert sum(row["batch"] == 12 for row in sample("tunableop/results_bias_and_batched.csv")) == 4
    assert (
        "mi350x"
        in ask(f"import {SHARED}/formats/amd-blas-bench/hipblaslt_mi350x_bf16.txt")[0]["device"]
    )
    assert (
        "--device"
        in gemmcast(f"import {SHARED}/formats/amd-blas-bench/hipblaslt_gfx950_fp8.txt", 2).stderr
    )
    assert "P2P status matrix" in gemmcast(f"import {SHARED}/formats/{LOOK_ALIKE}", 2).stderr


def test_the_papers_log_equals_its_right_reading(gemmcast):
    ours = csv.DictReader(
        gemmcast(f"import {SHARED}/formats/gpperf/results.csv.gz").stdout.splitlines()
    )
    with gzip.open(SHARED / "data/gemm/gpperf-cutlass.csv.gz", "rt") as right:
        for row, expected in zip(ours, csv.DictReader(right), strict=True):
            for column, text in expected.items():
                assert row[column] == text or float(row[column]) == float(text), column
