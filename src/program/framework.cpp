#include "framework.hpp"

#include <algorithm>

#include "placement.hpp"

namespace gemmcast {
namespace {

using enum Framework::Family;

// ZeRO's counts. Its loss has the logits, their copy in fp32, and their gradient.
constexpr Framework kTypical{.activation_allowance = 1.1};
// Autograd has the log-softmax, its gradient, and that of its input, all in fp32.
constexpr Framework kEagerPyTorch{.is_eager = true, .gradient_bytes = 4, .logit_bytes = 12};
constexpr Framework kCompiledPyTorch{.gradient_bytes = 4};

constexpr Framework megatron_named(std::string_view name) {
  // Its loss works in place on one copy in fp32.
  return {.name = name, .family = megatron, .gradient_bytes = 4, .logit_bytes = 6};
}

constexpr auto kFrameworks = std::to_array<Framework>({
    {.name = "transformers",
     .family = transformers,
     .is_eager = true,
     .casts_weights = true,
     .gradient_bytes = 4,
     .keeps_gradients = false,
     .logit_bytes = 12},
    megatron_named("megatron"),
    megatron_named("megatron-lm"),
    megatron_named("megatron-bridge"),
    {.name = "torchtitan",
     .family = torchtitan,
     .casts_weights = true,
     .gradient_bytes = 4,
     .keeps_gradients = false,
     .logit_bytes = 10,
     .recomputes_products = true},
    // Its loss makes the gradient in the logits' place.
    {.name = "llm-foundry",
     .casts_weights = true,
     .gradient_bytes = 4,
     .keeps_gradients = false,
     .logit_bytes = 4},
    {.name = "torchtune",
     .casts_weights = true,
     .gradient_bytes = 4,
     .keeps_gradients = false,
     .fuses_loss = true},
    // Its allowance is what its published runs show.
    {.name = "nanotron", .gradient_bytes = 4, .logit_bytes = 6, .activation_allowance = 2},
});

}  // namespace

const Framework& framework_named(std::string_view name) {
  const auto* known = std::ranges::find(kFrameworks, name, &Framework::name);
  return known == kFrameworks.end() ? kTypical : *known;
}

std::vector<std::string_view> framework_names() {
  std::vector<std::string_view> names(kFrameworks.size());
  std::ranges::transform(kFrameworks, names.begin(), &Framework::name);
  return names;
}

const Framework& framework_of(const workload::Workload& workload, const Job& job) {
  if (runs_on_engine_or_framework(workload, job, Phase::whole))
    return framework_named(job.framework);
  return job.stack == Stack::eager ? kEagerPyTorch : kCompiledPyTorch;
}

bool autocasts(const workload::Workload& workload, const Job& job) {
  // FSDP and DeepSpeed give the model weights of 16 bits, though not PEFT's adapters.
  const bool is_plain = job.layout.sharding == Sharding::none && job.offload == Offload::none;
  return framework_of(workload, job).family == transformers && job.optimizer_dtype == Dtype::fp32 &&
         element_bytes(job.dtype) < 4 && (is_plain || job.lora_rank);
}

bool fuses_loss(const workload::Workload& workload, const Job& job) {
  return job.fuses_loss.value_or(framework_of(workload, job).fuses_loss);
}

double adapted_share(const workload::Operation& operation, const Job& job) {
  using workload::Part;
  if (!job.lora_rank || !std::holds_alternative<workload::MatMul>(operation.form) ||
      operation.part == Part::head || operation.name == "router")
    return 0;
  const bool is_attention = operation.part == Part::attention;
  const bool is_qkv = is_attention && operation.shard != workload::Shard::input;
  switch (job.lora_targets) {
    case LoraTargets::attention: return is_attention ? 1 : 0;
    case LoraTargets::qkv: return is_qkv ? 1 : 0;
    case LoraTargets::qv: return !is_qkv ? 0 : operation.name == "key or value" ? 0.5 : 1;
    case LoraTargets::mlp: return is_attention ? 0 : 1;
    default: return 1;
  }
}

}  // namespace gemmcast
