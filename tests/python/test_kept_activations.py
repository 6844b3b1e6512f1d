"""A plan's activations against the tensors that PyTorch saves. `scripts/test --torch` runs this."""

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed: use scripts/test --torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
nn, functional = torch.nn, torch.nn.functional

LAYERS, WIDTH, HEADS, KV_HEADS, INNER, TOKENS = 4, 256, 8, 2, 896, 256
HEAD = WIDTH // HEADS


def recomputed(part, hidden):
    return checkpoint(part, hidden, use_reentrant=False)


def norm(hidden):
    """A fused kernel keeps only its input, as a checkpoint does."""
    return recomputed(lambda one: functional.rms_norm(one, (WIDTH,)), hidden)


def gate(both):
    return recomputed(lambda one: functional.silu(one[..., :INNER]) * one[..., INNER:], both)


class Layer(nn.Module):
    """Llama's. Selective recomputation drops the results of the norms and the gate."""

    def __init__(self, is_selective):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * HEAD, bias=False)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 2 * INNER, bias=False)
        self.down = nn.Linear(INNER, WIDTH, bias=False)
        self.run = recomputed if is_selective else lambda part, hidden: part(hidden)

    def forward(self, hidden):
        heads = self.run(lambda one: self.qkv(norm(one)), hidden).unflatten(-1, (-1, HEAD))
        seen = functional.scaled_dot_product_attention(
            *heads.transpose(1, 2).split([HEADS, KV_HEADS, KV_HEADS], 1),
            is_causal=True,
            enable_gqa=True,
        )
        hidden = hidden + self.out(seen.transpose(1, 2).flatten(2))
        both = self.run(lambda one: self.up(norm(one)), hidden)
        return hidden + self.run(lambda one: self.down(gate(one)), both)


def saved_bytes(recompute):
    layers = nn.ModuleList(Layer(recompute == "selective") for _ in range(LAYERS)).bfloat16()
    sizes = {}

    def keep(tensor):
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    hidden = torch.rand(2, TOKENS, WIDTH, dtype=torch.bfloat16, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        for layer in layers:
            hidden = recomputed(layer, hidden) if recompute == "full" else layer(hidden)
    weights_bytes = sum(sizes.get(weight.data_ptr(), 0) for weight in layers.parameters())
    return sum(sizes.values()) - weights_bytes


@pytest.mark.parametrize("recompute", ["none", "selective", "full"])
def test_a_layer_adds_what_fused_kernels_keep(package, recompute):
    def activations_bytes(layers):
        config = {
            "model_type": "llama",
            "num_hidden_layers": layers,
            "hidden_size": WIDTH,
            "vocab_size": 100,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "intermediate_size": INNER,
        }
        job = {"sequence": TOKENS, "micro_batch": 2, "recompute": recompute}
        plan = package.plan_training(config, device="l40s", gpus=1, framework="megatron", **job)[0]
        return plan.memory_activations_gib * 2**30

    assert activations_bytes(2 * LAYERS) - activations_bytes(LAYERS) == pytest.approx(
        saved_bytes(recompute), rel=0.05
    )
