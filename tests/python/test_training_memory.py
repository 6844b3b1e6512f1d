"""A plan's peak against real steps of the Trainer, run from the plan's own settings.

`scripts/test --torch` runs this. A CPU cannot judge offloading, sharding or QLoRA's kernels.
"""

import json
import weakref

import pytest

REASON = "PyTorch and PEFT are not installed: use scripts/test --torch"
torch = pytest.importorskip("torch", reason=REASON)
peft = pytest.importorskip("peft", reason=REASON)
transformers = pytest.importorskip("transformers")
dispatch = pytest.importorskip("torch.utils._python_dispatch")
pytree = pytest.importorskip("torch.utils._pytree")

LLAMA = {
    "model_type": "llama", "num_hidden_layers": 6, "hidden_size": 256, "intermediate_size": 896,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64, "vocab_size": 2000,
    "tie_word_embeddings": False,
}  # fmt: skip
CONFIGS = {
    "llama": LLAMA,
    "small vocabulary": LLAMA | {"vocab_size": 256},
    "qwen3": LLAMA | {"model_type": "qwen3", "tie_word_embeddings": True},
}


class Peak(dispatch.TorchDispatchMode):
    """Counts tensors' storages while they live, as CUDA's allocator does."""

    def __init__(self):
        super().__init__()
        self.sizes, self.held, self.most = {}, 0, 0

    def free(self, key):
        self.held -= self.sizes.pop(key)

    def count(self, tensor):
        storage = tensor.untyped_storage()
        if id(storage) not in self.sizes:
            self.sizes[id(storage)] = storage.nbytes()
            self.held += storage.nbytes()
            self.most = max(self.most, self.held)
            weakref.finalize(storage, self.free, id(storage))

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        pytree.tree_map_only(torch.Tensor, self.count, result)
        return result


@pytest.fixture(autouse=True)
def as_on_cuda(monkeypatch):
    """There, PyTorch's optimizers take all tensors at once."""
    for name in ("adam", "sgd"):
        module = pytest.importorskip(f"torch.optim.{name}")
        monkeypatch.setattr(module, "_default_to_fused_or_foreach", lambda *_, **__: (False, True))


def muon_of(model):
    class Both(torch.optim.AdamW):
        def step(self, closure=None):
            muon.step()
            return super().step(closure)

    hidden = [one for one in model.model.layers.parameters() if one.ndim == 2]
    muon = torch.optim.Muon(hidden)
    return Both([one for one in model.parameters() if all(one is not other for other in hidden)])


def peak_bytes(config, plan, folder):
    settings = json.loads(plan.launch_settings)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(**config, use_cache=False), **settings["from_pretrained"]
    )
    if "LoraConfig" in settings:
        adapters = peft.LoraConfig(**settings["LoraConfig"])
        model = peft.get_peft_model(model, adapters, **settings["get_peft_model"])
    arguments = transformers.TrainingArguments(
        folder, use_cpu=True, max_steps=2, save_strategy="no", report_to="none",
        disable_tqdm=True, **settings["TrainingArguments"],
    )  # fmt: skip
    tokens = torch.randint(config["vocab_size"], (2 * plan.global_batch, plan.sequence))
    trainer = transformers.Trainer(
        model,
        arguments,
        train_dataset=[{"input_ids": row, "labels": row} for row in tokens],
        optimizers=(muon_of(model) if plan.optimizer == "muon" else None, None),
    )
    with Peak() as peak:
        for weight in model.parameters():
            peak.count(weight)
        trainer.train()
    return peak.most


def words(text):
    return dict(word.split("=") for word in text.split())


JOBS = [
    *(
        f"optimizer={optimizer} optimizer_dtype={dtype} recompute={recompute} sequence={tokens}"
        for optimizer in ("adam", "sgd", "adafactor", "muon")
        for dtype in ("fp32", "bf16")
        for recompute, tokens in (("none", 256), ("full", 512), ("full", 32))
    ),
    *(
        f"lora_rank=16 lora_targets={targets} optimizer_dtype={dtype} recompute={recompute}"
        for targets in ("all", "attention", "qkv", "qv", "mlp")
        for dtype, recompute in (("fp32", "none"), ("bf16", "none"), ("fp32", "full"))
    ),
    "optimizer=adam-8bit optimizer_dtype=bf16 recompute=full sequence=32",
    "optimizer_dtype=bf16 recompute=none global_batch=4",
    "optimizer_dtype=fp32 recompute=full global_batch=4 sequence=512",
    "dtype=fp32 recompute=none",
]
OTHER_JOBS = [
    "optimizer_dtype=bf16 recompute=none",
    "optimizer_dtype=bf16 recompute=full sequence=1024",
    "lora_rank=8 recompute=none",
    "lora_rank=8 recompute=full sequence=1024",
]


@pytest.mark.parametrize(
    ("name", "job"),
    [("llama", job) for job in JOBS]
    + [(name, job) for name in ("small vocabulary", "qwen3") for job in OTHER_JOBS],
)
def test_the_peak_is_within_5_percent_of_a_real_steps(package, tmp_path, name, job):
    options = words("micro_batch=2 global_batch=2 sequence=256") | words(job)
    (plan,) = package.plan_training(
        CONFIGS[name], device="l40s", gpus=1, framework="transformers", **options
    )
    real = peak_bytes(CONFIGS[name], plan, tmp_path)
    assert plan.memory_allocated_gib * 2**30 / real == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    "job", ["gpus=4 shard=full lora_rank=8 weights=int4", "gpus=1 offload=weights fused_loss=1"]
)
def test_settings_that_need_a_gpu_are_taken_by_their_classes(package, tmp_path, job):
    options = words(job) | {"micro_batch": 2, "global_batch": 16}
    (plan,) = package.plan_training(LLAMA, device="l40s", framework="transformers", **options)
    settings = json.loads(plan.launch_settings)
    arguments = transformers.TrainingArguments(
        tmp_path, use_cpu=True, **settings["TrainingArguments"]
    )
    assert arguments.gradient_accumulation_steps * 2 * plan.gpus == 16
    assert arguments.fsdp and arguments.fsdp_config["cpu_offload"] == (plan.offload == "weights")
    assert arguments.use_liger_kernel == plan.fused_loss
    if plan.lora_rank:
        quantised = transformers.BitsAndBytesConfig(**settings["BitsAndBytesConfig"])
        assert quantised.quantization_method() == "nf4"
    parser = pytest.importorskip("accelerate.commands.launch").launch_command_parser()
    assert parser.parse_args(plan.launch.split()[2:]).num_processes == plan.gpus
