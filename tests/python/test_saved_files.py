"""Files as people save them give the clean file's result, and no command loses one."""

import json
import shutil

import pytest
from conftest import ROOT

FORMATS = ROOT / "tests/data/formats"
SQUARE = {"m": 4096, "n": 4096, "k": 4096}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="saved", encoding="utf-8"):
        (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n", encoding=encoding)
        return name

    return save


@pytest.mark.parametrize(
    ("heading", "cell", "flags"),
    [
        *((name, "16", "--batch 16") for name in ("B", "bs", "BatchSize", "num batches", "bsz")),
        *(
            (name, "fp32", "--dtype fp32")
            for name in ("in_dtype", "type", "Input Type", "a_type", "Data-Type")
        ),
        *(
            (name, "900", "--clock 900")
            for name in ("clock", "freq_mhz", "SM Clock [MHz]", "gpuClock")
        ),
        ("core clock (GHz)", "0.9", "--clock 900"),
        ("clock", "900 MHz", "--clock 900"),
        ("Power Cap (W)", "200", "--power-limit 200"),
        ("trans", "NT", "--layout nt"),
    ],
)
def test_a_setting_is_read_under_its_other_names(gemmcast, ask, saved, heading, cell, flags):
    name = saved(f"{heading},M,N,K / {cell},128,1280,8192")
    result = gemmcast(f"predict --input {name} --device a100-sxm-80gb --format json")
    expected = ask(f"predict 128x1280x8192 --device a100-sxm-80gb {flags}")[0]["pred_runtime_ms"]
    assert json.loads(result.stdout)[0]["pred_runtime_ms"] == pytest.approx(expected)
    assert f"reading column '{heading}'" in result.stderr


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("type", "attention"),
        ("B", "f16:row"),
        ("clock", "12:30"),
        ("clock", "7"),
        ("out_dtype", "fp32"),
        ("S", "2"),
        ("warps_n", "2"),
        ("Note", "x"),
    ],
)
def test_a_column_of_another_kind_is_carried_through_and_named_once(
    gemmcast, ask, saved, heading, cell
):
    name = saved(f"m,n,k,{heading} / 128,1280,8192,{cell} / 128,1280,8192,{cell}")
    result = gemmcast(f"predict --input {name} --device l4 --format json")
    row = json.loads(result.stdout)[0]
    assert str(row[heading]) == cell
    assert row["pred_runtime_ms"] == pytest.approx(
        ask("predict 128x1280x8192 --device l4")[0]["pred_runtime_ms"]
    )
    assert result.stderr == f"gemmcast: saved: column '{heading}' is not read\n"


@pytest.mark.parametrize(
    "text",
    [
        "M,N,K,splitK,us / 4096,4096,4096,0,859",
        "m,n,k,mean_ms / 4096,4096,4096,0.859",
        "m,n,k,latency_us / 4096,4096,4096,859",
        "m,n,k,Time(s) / 4096,4096,4096,0.000859",
        "m,n,k,ms_p50 / 4096,4096,4096,0.859",
        "m,n,k,Avg. GPU time [µs] / 4096,4096,4096,859",
        "m,n,k,min_ms,mean_ms,median_ms,max_ms,std_ms / 4096,4096,4096,0.8,0.9,0.859,2,0.1",
        "size,TFLOPS / 4096,160",
        "N;GFLOP/s / 4096;160000",
        "Shape,Throughput (TFLOP/s) / 4096x4096x4096,160",
        '[{"M": 4096, "N": 4096, "K": 4096, "time_ms": 0.859, "power_w": NaN, "more": {"m": 1}}]',
        '{"shape": [4096, 4096, 4096], "us": 859} / {"us": 859, "shape": [4096, 4096, 4096]}',
    ],
)
def test_a_time_is_read_however_it_is_given(ask, saved, text):
    for row in ask(f"import {saved(text)} --device l4"):
        assert {name: row[name] for name in "mnk"} == SQUARE and row.get("split_k", 1) == 1
        assert row["runtime_ms"] == pytest.approx(0.859, rel=1e-4)


def test_a_list_of_shapes_needs_no_header(ask, saved):
    name = saved("4096x4096x4096 /  / 16X4096x512")
    assert [(row["m"], row["k"]) for row in ask(f"predict --input {name} --device l4")] == [
        (4096, 4096),
        (16, 512),
    ]
    assert len(ask(f"tune {name} --device l4 --top 1")) == 2


def test_json_keeps_its_text_and_takes_many_nans(ask, saved):
    name = saved(json.dumps([SQUARE | {"note": "NaN and Infinity", "x_error": float("nan")}] * 500))
    rows = ask(f"predict --input {name} --device l4")
    assert len(rows) == 500 and (rows[0]["note"], rows[0]["x_error"]) == ("NaN and Infinity", None)


def test_what_cannot_be_read_says_how_to_mend_it(gemmcast, ask, saved):
    name = saved("m,n,k,time (µs) / 4096,4096,4096,859", encoding="cp1252")
    assert "--encoding cp1252" in gemmcast(f"evaluate {name} --device l4", status=2).stderr
    assert ask(f"import {name} --encoding cp1252")[0]["runtime_ms"] == pytest.approx(0.859)
    assert "to_csv" in gemmcast(f"import {saved('PAR1 and so on')}", status=2).stderr


def test_a_frame_gets_the_same_care(package):
    pandas = pytest.importorskip("pandas")
    with pytest.warns(UserWarning, match="'B' as batch"):
        frame = package.predict(pandas.DataFrame([SQUARE | {"B": 16}]), device="l4")
    assert frame.pred_runtime_ms[0] == pytest.approx(
        package.predict(**SQUARE, batch=16, device="l4").runtime_ms
    )


@pytest.mark.parametrize("form", ["csv", "json"])
@pytest.mark.parametrize(
    "words",
    [
        "tune 4096x4096x4096 --device rtx-4070 --tile-study",
        "predict 64x64x64 128x128x128 --device l4",
        "network resnet18 --device l4",
        "compare resnet18 --device l4,t4",
        "devices l4",
    ],
)
def test_a_report_takes_whatever_gemmcast_wrote(gemmcast, saved, words, form):
    name = saved(gemmcast(f"{words} --format {form}").stdout)
    assert '"sections":[{' in gemmcast(f"report {name}").stdout


def test_a_profilers_output_serves_as_candidates(ask):
    best = ask(f"import {FORMATS}/cutlass-profiler-csv --device a100")[0]
    words = f"--dtype {best['dtype']} --candidates {FORMATS}/cutlass-profiler-csv"
    assert best["kernel"] in [
        row["kernel"] for row in ask(f"tune 4096x4096x4096 --device a100 {words}")
    ]


def test_compare_reads_a_dtype_column(ask, saved):
    def step_ms(text, flags=""):
        return ask(f"compare {saved(text)} --device a100 {flags}")[0]["pred_step_ms"]

    wide = step_ms("m,n,k,dtype / 4096,4096,4096,fp32")
    assert wide == pytest.approx(
        step_ms("m,n,k / 4096,4096,4096", "--dtype fp32")
    ) and wide > 5 * step_ms("m,n,k / 4096,4096,4096")


def test_wide_letters_keep_a_table_aligned(gemmcast, saved):
    name = saved("name,m,n,k / café,64,64,64 / 注意力,64,64,64 / plain,64,64,64")
    lines = gemmcast(f"predict --input {name} --device l4 --format table").stdout.splitlines()[1:]
    assert [line.index("64") for line in lines] == [8, 5, 8]


@pytest.mark.parametrize(
    "words",
    [
        "report rows.csv --device l4 --model my.model -o my.model",
        "report rows.csv --device l4 -o my.model",
        "report resnet18 --device l4 -o rows.csv",
        "import rows.csv -o my.model",
        "import power.csv -o rows.csv",
        "import rows.csv -o power.csv",
        "train copy.csv --device l4 -o rows.csv",
        "report resnet18 --device gpu.json -o gpu.json",
        "report resnet18 --device l4 --gpus 2 --link pcie,topo.txt -o topo.txt",
    ],
)
def test_no_output_takes_the_place_of_an_input_a_model_or_measurements(
    gemmcast, rows, saved, tmp_path, words
):
    for source, name in (
        (ROOT / "tests/data/format-1.model", "my.model"),
        (FORMATS / "nvidia-smi-query", "power.csv"),
        (FORMATS / "nvidia-smi-topo", "topo.txt"),
        (rows, "copy.csv"),
    ):
        shutil.copy(source, tmp_path / name)
    saved('{"device": "mine", "base": "l4"}', "gpu.json")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "overwrite" in gemmcast(words, status=2).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_gives_way_to_its_own_kind_and_a_full_disk_is_a_failure(gemmcast, rows):
    for words in ["report rows.csv --device l4 -o page.html", "import rows.csv -o tidy.csv"] * 2:
        gemmcast(words)
    with open("/dev/full", "w") as full:
        assert (
            "cannot write" in gemmcast("report rows.csv --device l4", status=1, stdout=full).stderr
        )


@pytest.mark.parametrize(
    ("time", "unit", "status"),
    [(0.86e3, "microseconds", 0), (0.86e6, "nanoseconds", 0), (0.86e-3, "in seconds", 2)],
)
def test_learning_warns_of_the_likely_unit(gemmcast, saved, time, unit, status):
    name = saved(f"m,n,k,runtime_ms / 4096,4096,4096,{time} / 8192,4096,4096,{2 * time}")
    assert unit in gemmcast(f"calibrate {name} --device rtx-4090 -o my.model", status=status).stderr


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("boost_mhz", 2.520),
        ("sm_count", 16384),
        ("memory_gb", 24576),
        ("memory_gb_s", 1.008),
        ("l2_mib", 73728),
        ("smem_per_sm_kib", 102400),
        ("tdp_w", 0.45),
        ("fp32_tflops", 82600),
        ("fp16_tflops", 165200),
        ("fp16_tflops", 0.165),
        ("fp64_tflops", 1290),
    ],
)
def test_a_figure_in_the_wrong_unit_is_refused(gemmcast, saved, field, value):
    name = saved(json.dumps({"device": "mine", "base": "rtx-4090", field: value}), "gpu.json")
    assert field in gemmcast(f"predict 64x64x64 --device {name}", status=2).stderr


def test_every_catalogued_device_passes_as_a_file(gemmcast, ask, saved):
    devices = [
        one | {"device": f"my-{one['device']}", "driver_names": None, "short_names": None}
        for one in ask("devices")
    ]
    assert ask(f"devices my-l4 --device-file {saved(json.dumps(devices))}")[0]["sm_count"] == 58


@pytest.mark.parametrize(
    ("device", "warns"), [("mi300x", False), ("mi210", True), ("h100-sxm", True)]
)
def test_tunableop_from_another_gpu_gets_a_warning(gemmcast, saved, device, warns):
    name = saved(
        "Validator,PT_VERSION,2.5.0 / Validator,GCN_ARCH_NAME,gfx942:sramecc+:xnack- / "
        "GemmTunableOp_Half_TN,tn_512_64_256,Default,0.02"
    )
    assert ("gfx942" in gemmcast(f"import {name} --device {device}").stderr) == warns


def test_a_cutlass_2_tile_lies_along_the_mirrored_problem(ask, saved):
    kernel = "cutlass_tensorop_f16_s16816gemm_f16_256x64_32x4_tn_align8"
    name = saved(
        f"Provider,Operation,Disposition,m,n,k,A,B,C,Runtime / "
        f"CUTLASS,{kernel},passed,64,16384,4096,f16:row,f16:column,f16:column,0.1"
    )
    mirrored = ask(
        f"predict 16384x64x4096 --device a100 --kernel {kernel} "
        "--regime cold --timer loop --split-k 1"
    )[0]
    assert ask(f"predict --input {name} --device a100")[0]["pred_runtime_ms"] == pytest.approx(
        mirrored["pred_runtime_ms"]
    )


def test_a_mark_means_one_thing_in_a_column(ask, saved):
    name = saved("m;n;k;time_us / 8192;8192;8192;3.200 / 16384;8192;8192;6.412,5")
    assert [row["runtime_ms"] for row in ask(f"import {name}")] == pytest.approx([3.2, 6.4125])


PLAN = "plan serving --device h100-sxm"


@pytest.mark.parametrize(
    ("line", "flags", "text", "clean"),
    [
        (
            f"{PLAN} --config llama-3.1-8b",
            "",
            "concurrency;input_tokens / 8;3.200",
            "concurrency,input_tokens / 8,3200",
        ),
        (PLAN, "--concurrency 4", "config,rate / llama-3.1-8b,20", None),
        (PLAN, "--config llama-3.1-70b", "model,concurrency / llama-3.1-8b,8", None),
        (
            "predict --device h100-sxm",
            "--node-gpus 8",
            "op,gpus,bytes,link / all_reduce,8,16777216,nvlink4+network-2-per-node",
            None,
        ),
    ],
)
def test_a_cell_is_read_as_meant_and_beats_a_flag(ask, saved, line, flags, text, clean):
    (found,) = ask(f"{line} {flags} --input {saved(text)}")
    (expected,) = ask(f"{line} --input {saved(clean or text)}")
    predicted = [name for name in found if name.startswith("pred_") and found[name]]
    assert predicted and all(found[name] == expected[name] for name in predicted)


@pytest.mark.parametrize(
    ("line", "short", "plain"),
    [
        ("plan training gpt2 --gpus 8 --tokens", "1T", "1e12"),
        ("plan training gpt2 --gpus 8 --tokens", "70B", "7e10"),
        ("plan training llama-3.1-8b --gpus 8 --sequence", "8k", "8000"),
        ("plan training llama-3.1-8b --gpus 8 --sequence", "8Ki", "8192"),
        ("plan serving llama-3.1-8b --gpus 1 --ttft", "2s", "2000"),
        ("plan serving llama-3.1-8b --gpus 1 --prefix-hit-rate", "80%", "0.8"),
        ("predict --op all_reduce --gpus 8 --bytes", "16MiB", "16777216"),
        ("predict 4096x4096x4096 --power-limit", "80%", "560"),
    ],
)
def test_a_value_may_carry_a_suffix(ask, line, short, plain):
    assert ask(f"{line} {short} --device h100-sxm") == ask(f"{line} {plain} --device h100-sxm")


def test_a_benchmarks_replicas_weights_drafts_and_failures_are_kept(gemmcast, saved):
    run = json.loads((ROOT / "tests/data/server-bench.jsonl").read_text().splitlines()[0])
    run["server_info"] |= {"dp_size": 4, "quantization": "fp8", "speculative_algorithm": "EAGLE"}
    name = saved(json.dumps(run | {"accept_length": 2.9, "failed": 900}))
    result = gemmcast(f"import {name} --format json")
    (row,) = json.loads(result.stdout)
    assert (row["weights"], row["concurrency"], row["draft_tokens"]) == ("fp8", 1, 3)
    assert row["x_suspect"] and "failed" in result.stderr and "replicas" in result.stderr
