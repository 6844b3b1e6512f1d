"""Varied command lines, the same on every run. They name the files that `stored` writes."""

import random

DEVICES = ["h100-sxm", "a100", "rtx-4090", "l40s", "b200", "mi300x", "t4", "rtx-3090", "v100-sxm"]
GPU_MODELS = ["trained.model", "calibrated.model", "power.model", "paper.model"]
REGIMES = ["burst", "sustained", "cold", "call"]
KERNELS = [
    "",
    "",
    "--kernel triton --tile 128x64x32 --stages 3",
    "--kernel cutlass --tile 64x128x32",
    "--kernel tiled --tile 16 --dtype fp32",
    "--power-limit 250",
    "--clock 1100",
    "--batch 12 --layout nt --beta 1",
    "--dtype fp32",
]


def _shape(draw: random.Random) -> str:
    sizes = [round(2 ** (14 * draw.random())) for _ in range(3)]
    return "x".join(str(size if draw.random() < 0.3 else 16 * (size // 16 + 1)) for size in sizes)


def _predictions(models: list[str], devices: list[str], count: int) -> list[str]:
    draw = random.Random(count)

    def one_of(choices: list[str]) -> str:
        return choices[int(draw.random() * len(choices))]

    return [
        f"predict {_shape(draw)} {_shape(draw)} --device {one_of(devices)} --explain"
        f" --regime {one_of(REGIMES)} {one_of(KERNELS)} --model {one_of(models)}"
        for _ in range(count)
    ]


def of_stored_files() -> list[str]:
    """Their answers change only where a model is fitted again from its rows."""
    devices = ["a40", "a40", "rtx-a6000", "lab-gpu --device-file device.json", *DEVICES[:4]]
    cpu = "--device lab-cpu --model cpu.model --explain"
    return [
        *_predictions(GPU_MODELS, devices, 80),
        *(
            f"predict 1x900x900 64x64x64 700x900x1100 {cpu} {options}"
            for options in ["", "--kernel blocked --threads 1", "--regime cold", "--dtype fp64"]
        ),
        *(f"predict --input rows.csv --model {model}" for model in GPU_MODELS),
        "predict --input measured.csv --model cpu.model",
        "evaluate rows.csv --model trained.model",
        "tune 512x4096x4096 --device a40 --model power.model --sweep power-limit",
        "network workload.json --show workload",
        "devices device.json --model trained.model",
        "devices device.csv --model trained.model",
    ]


def of_every_command() -> list[str]:
    """Their columns must stay, and their answers change only with the model."""
    llama = "llama-3.1-8b --stack compiled"
    on_h100 = "--device h100-sxm"
    return [
        f"predict 512x512x512 {on_h100}",
        "devices",
        "import rows.csv",
        "train rows.csv -o scratch.model",
        "calibrate rows.csv --model trained.model -o scratch.model",
        "evaluate rows.csv --folds 1",
        "evaluate rows.csv --preset paper --split random --show importance",
        "measure 8x8x8 --device host --dry-run",
        "report rows.csv -o scratch.html",
        f"tune 16x4096x4096 {on_h100} --top 12",
        f"tune 999x4096x4096 {on_h100} --objective edp --pareto --wide --kernel triton",
        f"tune 512x512x512 {on_h100} --emit triton",
        f"tune 512x512x512 {on_h100} --emit profiler",
        f"tune rows.csv {on_h100} --cover 2 --kernel triton",
        "tune 8192x50257x768 --device a100 --advise",
        "tune 8192x8192x8192 --device a100 --sweep clock --values 900:1400:100 --max-slowdown 9%",
        "tune 4096x4096x4096 --device rtx-4070 --tile-study",
        f"network workload.json {on_h100} --model jobs.model --batch 1,64",
        f"network {llama} {on_h100} --batch 8 --gpus 1,2 --parallel tensor --power-limit 80%",
        f"network {llama} {on_h100} --weight-bits 4 --seq 100 --new-tokens 9 --jobs 2",
        f"network gpt2 {on_h100} --mode train --gpus 16 --tensor 2 --pipeline 2 --batch 16",
        f"network llama-3-70b {on_h100} --gpus 4,16 --node-gpus 4 --network-gbps 100",
        f"network resnet50 {on_h100} --show layers --layout nhwc --image-size 160",
        f"network resnet50 {on_h100} --show links --gpus 4 --link pcie-dual",
        f"network hpl {on_h100} --gpus 1,8 --order 50000",
        f"calibrate timings.csv served.csv trainings.csv {on_h100} -o runs.model",
        "compare 4096x4096x4096 --device a100,l40s --price a100=2,l40s=$1 --gpus 1,2 --batch 2",
        f"compare {llama} --device a100,l40s --purchase l40s=8000 --electricity 0.2 --years 2",
        "compare resnet50 --device all --power-limit 100%,70%",
        "plan serving --input served.csv --model jobs.model",
        "plan training --input trainings.csv --model jobs.model",
        f"plan serving llama-3.1-70b {on_h100} --tpot 30 --rate 20 --price h100-sxm=2.5",
        f"plan training llama-3.1-8b {on_h100} --gpus 16 --tokens 1e9",
    ]


def of_the_built_in_model() -> list[str]:
    networks = ["resnet50", "bert_large", "gpt2", "mobilenet_v2", "vit_base_patch16_224"]
    return [
        *_predictions(["built-in", "built-in", "physics"], DEVICES, 200),
        *(
            f"network {network} --device {device} --mode {mode} --batch 1,32 --gpus 1,4"
            for network in networks
            for device in DEVICES[:7]
            for mode in ("infer", "train")
        ),
        *(f"tune 200x3000x1024 --device {device} --top 5" for device in DEVICES),
    ]
