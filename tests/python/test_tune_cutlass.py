"""What `tune` ranks and emits for CUTLASS, held against CUTLASS's own generator and nvcc."""

import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

HOPPER = "cutlass3x_sm90_tensorop_gemm_f16_f16_f32_f16_f32_64x128x64_1x2x1_0_tnn_align8"


@pytest.fixture
def cutlass(build):
    """The folder of the CUTLASS headers that the CUDA back end was built with."""
    found = re.search(r"GEMMCAST_CUTLASS_INCLUDE:PATH=(.*)", (build / "CMakeCache.txt").read_text())
    if not found:
        pytest.skip("this build has no CUDA back end, and so no CUTLASS")
    return Path(found[1])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (
            f"{HOPPER}_warpspecialized_pingpong_epi_tma",
            [
                "Int<64>, cute::Int<128>, cute::Int<64>",
                "Int<1>, cute::Int<2>, cute::Int<1>",
                "gemm::KernelTmaWarpSpecializedPingpong>",
                "float, cutlass::layout::ColumnMajor, 4",
            ],
        ),
        (
            "cutlass_tensorop_h16816gemm_256x64_64x3_nt_align4",
            ["GemmShape<256, 64, 64>", "/*Stages=*/3", "RowMajor, cutlass::half_t,\n", "A=*/4"],
        ),
        ("cutlass_tensorop_s1688gemm_f16_64x128_32x2_tn_align8", ["GemmShape<16, 8, 8>", "Sm75"]),
    ],
)
def test_a_full_name_emits_that_kernel(gemmcast, name, words):
    code = gemmcast(f"tune 512x512x512 --device h100-sxm --kernel {name} --emit cutlass").stdout
    assert [word for word in words if word not in code] == []
    script = gemmcast(f"tune 512x512x512 --device h100-sxm --kernel {name} --emit profiler").stdout
    assert f"--kernels={name} " in script


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"b200 --kernel {HOPPER}_warpspecialized_pingpong_epi_tma", "for sm_90"),
        (f"h100-sxm --kernel {HOPPER}_warpspecialized_cooperative_epi_tma", "tile"),
        (f"h100-sxm --kernel {HOPPER}_of_my_own", "cannot write"),
    ],
)
def test_no_other_kernel_stands_in_for_a_named_one(gemmcast, line, cause):
    assert cause in gemmcast(f"tune 512x512x512 --device {line} --emit cutlass", 2).stderr


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        ("b200 --dtype bf16", "_2sm"),
        ("b300 --dtype fp4", "sm100_bstensorop"),
        ("b200 --dtype fp8 --weights fp8-block", "sm100_tensorop_gemm_1x128f32"),
        ("rtx-5090 --dtype fp8", "sm120"),
        ("rtx-5090 --dtype fp4", "sm120_bstensorop"),
    ],
)
def test_blackwell_gets_its_own_kernels_and_a_caveat(gemmcast, flags, word):
    result = gemmcast(f"tune 8192x8192x8192 --kernel cutlass --top 1 --format csv --device {flags}")
    assert word in result.stdout and "unmeasured" in result.stderr


def test_no_candidate_spills_its_accumulators(ask):
    rows = ask("tune 8192x8192x8192 --device h100-sxm --dtype fp8 --kernel cutlass")
    assert max(row["tile_m"] * row["tile_n"] for row in rows) == 128 * 128


def test_a_kernel_reads_c_only_where_beta_needs_it(ask):
    line = "tune 4096x4096x4096 --device b200 --dtype fp4 --kernel cutlass"
    assert "_void_" in ask(line)[0]["kernel"]
    assert "_void_" not in ask(f"{line} --beta 1")[0]["kernel"]


def test_the_profiler_gets_an_m_that_it_can_run(gemmcast):
    kernel = "--tile 128x256x64 --top 99"
    script = gemmcast(f"tune 1001x4096x4096 --device h100-sxm {kernel} --emit profiler").stdout
    assert set(re.findall(r"--kernels=cutlass3x\w+ --m=(\d+)", script)) == {"1008"}
    assert "padded from 1001" in script


@pytest.mark.parametrize(
    ("device", "dtypes"),
    [
        ("b200", "bf16 tf32 fp8 int8 fp4"),
        ("h100-sxm", "fp16 bf16 tf32 fp32 fp64 fp8 int8 fp8-block"),
        ("rtx-5090", "fp16 fp4 fp8-block"),
        ("rtx-4090", "fp8"),
        ("t4", "fp16 int8"),
        ("v100-sxm", "fp16"),
    ],
)
def test_profiler_commands_name_real_kernels_and_flags(
    gemmcast, cutlass, monkeypatch, device, dtypes
):
    monkeypatch.syspath_prepend(cutlass.parents[2])
    from cutlass_library import generator, manifest

    script = "".join(
        gemmcast(f"tune {shape} --device {device} --dtype {dtype} --emit profiler --top 999").stdout
        for dtype in [word.replace("-", " --weights fp8-") for word in dtypes.split()]
        for shape in ["256x512x4096", *(["256x514x4096 --layout tt"] if "16" in dtype else [])]
    )
    (architecture,) = set(re.findall(r"NVCC_ARCHS=(\w+)", script))
    options = f"--kernels *gemm* --operations gemm --architectures {architecture}"
    library = manifest.Manifest(generator.define_parser().parse_args(options.split()))
    sm = int(architecture.rstrip("a"))
    for generation in (50, 60, 70, 75, 80, 89, *([sm] if sm >= 90 else [])):
        getattr(generator, f"GenerateSM{generation}")(library, "13.0.0")
    names = set(re.findall(r"--kernels=(\w+)", script))
    assert len(names) >= 8
    assert names - set(library.operations_by_name) == set()

    source = "".join(
        path.read_text() for path in (cutlass.parent / "tools/profiler/src").glob("*.cu")
    )
    for flag in set(re.findall(r" --(\w+)=", script)):
        assert f'"{flag}"' in source


def test_emitted_types_compile_without_spills(gemmcast, build, cutlass, tmp_path):
    samples = {
        "wgmma": "4096x4096x4096 --device h100-sxm --dtype fp8",
        "tcgen05.mma.cta_group::2": "8192x8192x8192 --device b200 --dtype bf16",
        "mxf4nvf4.block_scale": "4096x4096x4096 --device rtx-5090 --dtype fp4",
        "kind::mxf4nvf4": "4096x4096x4096 --device b200 --dtype fp4",
        "m16n8k32": "4096x4096x4096 --device rtx-4090 --dtype fp8",
        "m16n8k16": "16x4096x4096 --device a100 --dtype fp16",
        "m16n8k8": "1000x1001x1002 --device t4 --dtype fp16 --layout nt",
        "fma.rn.f32": "1000x1001x1002 --device rtx-4070 --dtype fp32",
    }
    nvcc = re.search(r"CMAKE_CUDA_COMPILER:\w+=(.*)", (build / "CMakeCache.txt").read_text())[1]

    def compile_sample(number, line):
        code = gemmcast(f"tune {line} --emit cutlass").stdout
        folder = tmp_path / str(number)
        folder.mkdir()
        (folder / "gemm.cu").write_text(
            code + "cutlass::Status run(Gemm::Arguments a) { return Gemm()(a); }\n"
        )
        command = [shutil.which(nvcc), *shlex.split(code.splitlines()[0])[2:-1], cutlass]
        command += ["-cubin", "--keep", "-Xptxas", "-v", "gemm.cu"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr[-2000:]
        return result.stderr, (folder / "gemm.ptx").read_text()

    with ThreadPoolExecutor(2) as pool:
        results = pool.map(compile_sample, range(len(samples)), samples.values())
        for instruction, (log, kernel) in zip(samples, results, strict=True):
            assert instruction in kernel
            assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, instruction
            assert "serialized" not in log
