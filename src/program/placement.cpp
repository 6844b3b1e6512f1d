#include "placement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "data/device_facts.hpp"
#include "framework.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

using workload::Part;
using workload::Shard;

/// Training starts from 16 bits, unless the weights stay frozen.
std::optional<Weights> format_of(const workload::Operation& operation, const Job& job) {
  return job.trains() && !job.lora_rank ? std::nullopt : operation.weights;
}

void require_division(std::string_view split, std::int64_t ways, std::int64_t count,
                      std::string_view things) {
  if (count % ways != 0)
    throw InputError(fmt::format("{} {} does not divide the {} {}", split, ways, count, things));
}

}  // namespace

bool runs_on_engine_or_framework(const workload::Workload& workload, const Job& job, Phase phase) {
  return job.stack == Stack::compiled && workload.sequence &&
         (job.trains() || phase != Phase::whole);
}

std::optional<ServingEngine> engine_of(const workload::Workload& workload, const Job& job) {
  const bool needs_llama_cpp =
      !workload.checkpoint.gguf_type.empty() || maker_of(job.device()) == Maker::apple;
  return !job.engine && needs_llama_cpp ? ServingEngine::llama_cpp : job.engine;
}

Software software_of(const workload::Workload& workload, const Job& job, Phase phase) {
  using enum Software::Kind;
  if (job.device().is_cpu()) return {cpu};
  if (!runs_on_engine_or_framework(workload, job, phase))
    return {job.stack == Stack::eager ? eager : compiled};
  if (job.trains()) return {training, job.framework};
  const std::optional<ServingEngine> engine = engine_of(workload, job);
  return {serving, engine ? std::string(to_string(*engine)) : ""};
}

bool has_experts(const workload::Workload& workload) {
  return std::ranges::count(workload.operations, Part::experts, &workload::Operation::part) > 0;
}

Optimizer optimizer_of(const workload::Workload& workload, const Job& job) {
  return job.optimizer.value_or(workload.sequence ? Optimizer::adam : Optimizer::sgd);
}

Dtype usual_model_dtype(const Device& device) {
  return device.peak_tflops(Dtype::bf16) ? Dtype::bf16 : usual_dtype(device);
}

Dtype kv_dtype_of(const workload::Workload& workload, const Job& job) {
  return job.kv_dtype.value_or(workload.checkpoint.kv_dtype.value_or(activation_dtype(job)));
}

bool fuses_attention(const workload::Workload& workload, const Job& job, Phase phase) {
  const int sm = job.device().architecture.sm_version;
  return job.fuses_attention.value_or(runs_on_engine_or_framework(workload, job, phase) ||
                                      (element_bytes(job.dtype) <= 2 && (sm == 0 || sm >= 70)));
}

Dtype activation_dtype(const Job& job) {
  if (element_bytes(job.dtype) >= 2) return job.dtype;
  return job.device().peak_tflops(Dtype::fp16) ? Dtype::fp16 : Dtype::fp32;
}

Gemm precision_of(const workload::Operation& operation, const Job& job) {
  if (operation.dtype) return {.dtype = *operation.dtype, .weights = operation.weights};
  const Dtype wide = activation_dtype(job);
  const std::optional<Weights> format = format_of(operation, job);
  if (!format) return {.dtype = operation.part == Part::head ? wide : job.dtype};
  // Frozen weights are widened before they are used.
  if (job.trains()) return {.dtype = wide};
  const auto runs = [&](Dtype dtype) {
    return element_bytes(wide) == 2 && job.device().peak_tflops(dtype);
  };
  // Without units for a format, kernels widen it as they do integers.
  switch (*format) {
    case Weights::fp8:
    case Weights::fp8_block:
      return runs(Dtype::fp8) ? Gemm{.dtype = Dtype::fp8, .weights = format}
                              : Gemm{.dtype = wide, .weights = Weights::int8};
    case Weights::fp4:
      return runs(Dtype::fp4) ? Gemm{.dtype = Dtype::fp4}
                              : Gemm{.dtype = wide, .weights = Weights::int4};
    // Units that take fp4 blocks multiply them by fp8 activations.
    case Weights::mxfp4: return {.dtype = runs(Dtype::fp4) ? Dtype::fp8 : wide, .weights = format};
    case Weights::bf16:
    case Weights::fp16: return {.dtype = wide};
    default: return {.dtype = wide, .weights = format};
  }
}

std::int64_t expert_tensor(const Job& job) {
  // Training gives a GPU whole experts, and takes their ranks from the other splits.
  if (job.trains()) return job.layout.expert > 1 ? 1 : job.layout.tensor;
  return job.layout.tensor * job.layout.attention_data / job.layout.expert;
}

std::int64_t expert_slots(const workload::MatMul& layer, const Job& job) {
  return whole(padded(real(layer.experts), real(job.layout.expert)));
}

double held_parameters(const workload::Operation& operation, const Job& job) {
  const double parameters = real(operation.parameters);
  if (operation.part != Part::experts) {
    const bool is_divided = operation.shard != Shard::none || operation.part == Part::embedding;
    return parameters / real(is_divided ? job.layout.tensor : 1);
  }
  const auto* layer = std::get_if<workload::MatMul>(&operation.form);
  const double repeats =
      layer == nullptr ? 1 : real(expert_slots(*layer, job)) / real(layer->experts);
  return repeats * parameters / real(expert_tensor(job) * job.layout.expert);
}

double learnt_parameters(const workload::Operation& operation, const Job& job) {
  const double held = held_parameters(operation, job);
  if (!job.lora_rank) return held;
  const double share = adapted_share(operation, job);
  if (share == 0) return 0;
  const auto& layer = std::get<workload::MatMul>(operation.form);
  return share * held * real(*job.lora_rank) * (1 / real(layer.n) + 1 / real(layer.k));
}

double stored_bytes(const workload::Operation& operation, const Job& job) {
  if (operation.stored_bits && !job.trains()) return *operation.stored_bits / 8;
  if (const auto format = format_of(operation, job)) return Gemm{.weights = format}.weight_bytes();
  return element_bytes(job.trains() || !is_in_a_layer(operation) ? activation_dtype(job)
                                                                 : job.dtype);
}

std::int64_t copies_of(const workload::Operation& operation, const Job& job) {
  const std::int64_t ways =
      operation.part == Part::experts ? expert_tensor(job) * job.layout.expert : job.layout.tensor;
  return std::max<std::int64_t>(1, job.layout.gpus / (job.layout.pipeline * ways));
}

std::pair<double, double> stage_shares(const workload::Workload& workload,
                                       const ParallelLayout& layout) {
  const double stages = real(layout.pipeline), even = real(workload.layers) / stages;
  if (workload.layers == 0) return {1 / stages, 1 / stages};
  return {std::ceil(even) / real(workload.layers), std::floor(even) / real(workload.layers)};
}

double cache_bytes(const workload::Workload& workload, const Job& job, double keys) {
  double total = 0;
  for (const workload::Operation& operation : workload.operations) {
    const double ways = operation.shard == Shard::none ? 1 : real(job.layout.tensor);
    if (const auto* pass = std::get_if<workload::Pass>(&operation.form))
      total += 4 * real(pass->state) / ways * real(operation.count);
    const auto* attention = std::get_if<workload::Attention>(&operation.form);
    if (attention == nullptr || !attention->is_causal) continue;
    // A latent cache is shared by all heads, so each GPU holds the whole of it.
    const double elements = attention->cache_elements > 0
                                ? real(attention->cache_elements)
                                : std::ceil(real(attention->kv_heads) / ways) *
                                      real(attention->head_dim + attention->value_dim);
    total += (attention->window > 0 ? std::min(keys, real(attention->window))
                                    : keys / real(attention->compression)) *
             elements * element_bytes(kv_dtype_of(workload, job)) * real(operation.count);
  }
  return total * stage_shares(workload, job.layout).first;
}

ops::attention::Shape attention_shape(const workload::Attention& attention, const Sequences& alike,
                                      double ways, Dtype kv_dtype, bool trains) {
  const double kv_heads = std::ceil(real(attention.kv_heads) / ways);
  const std::int64_t most_keys = std::max(attention.window, attention.selected);
  ops::attention::Shape shape{.queries = whole(alike.queries),
                              .keys = whole(alike.keys),
                              .heads = whole(padded(real(attention.heads) / ways, kv_heads)),
                              .kv_heads = whole(kv_heads),
                              .head_dim = attention.head_dim,
                              .value_dim = attention.value_dim,
                              .window = real(most_keys) < alike.keys ? most_keys : 0,
                              .is_causal = attention.is_causal,
                              .kv_dtype = kv_dtype};
  // A compressed cache has fewer entries than there are queries, and each sees half on average.
  if (shape.keys < shape.queries && std::exchange(shape.is_causal, false))
    shape.keys = whole(alike.keys / 2);
  // A long prompt is cheaper with its keys written out for each head, unless few are chosen.
  const bool is_written_out = attention.cache_elements > attention.head_dim;
  if (attention.cache_elements == 0 ||
      (is_written_out && (trains || (!shape.as_run().is_decode() && shape.window == 0))))
    return shape;
  shape.is_latent = true;
  shape.kv_heads = 1;
  shape.head_dim = attention.cache_elements;
  shape.value_dim =
      is_written_out
          ? static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(shape.head_dim)))
          : std::min(shape.value_dim, shape.head_dim);
  return shape;
}

void check_job(const workload::Workload& workload, const Job& job) {
  validate(Query{{.dtype = job.dtype},
                 job.cluster.device,
                 {},
                 Regime::cold,
                 job.cluster.power_limit_w,
                 job.cluster.clock_mhz});
  check_layout(job.layout);
  if (workload.layers > 0 &&
      job.layout.pipeline * job.layout.virtual_stages >
          workload.layers + (job.layout.virtual_stages > 1 ? job.layout.pipeline : 0)) {
    throw InputError(fmt::format("{} layers cannot fill {} pipeline stages", workload.layers,
                                 job.layout.pipeline * job.layout.virtual_stages));
  }
  bool is_divisible = false;
  for (const workload::Operation& operation : workload.operations) {
    is_divisible = is_divisible || operation.shard == Shard::input;
    const auto* layer = std::get_if<workload::MatMul>(&operation.form);
    // Only a server can repeat experts, or spread them unevenly.
    if (layer != nullptr && operation.part == Part::experts &&
        (job.trains() || job.layout.expert > layer->experts)) {
      require_division("expert", job.layout.expert, layer->experts, "experts");
    }
    const auto* attention = std::get_if<workload::Attention>(&operation.form);
    if (attention == nullptr || operation.shard == Shard::none) continue;
    require_division("tensor", job.layout.tensor, attention->heads, "attention heads");
    // With fewer KV heads than GPUs, each head is copied to as many.
    if (attention->cache_elements == 0 && job.layout.tensor % attention->kv_heads != 0)
      require_division("tensor", job.layout.tensor, attention->kv_heads, "KV heads");
  }
  if (job.layout.tensor > 1 && !is_divisible) {
    throw InputError(fmt::format(
        "{} has no layers that tensor parallelism divides: use data or pipeline parallelism",
        workload.name));
  }
  if (job.layout.expert > 1 && !has_experts(workload))
    throw InputError(
        fmt::format("{} has no experts for expert parallelism to divide", workload.name));
  require_division("expert", job.layout.expert,
                   job.trains() ? job.layout.gpus / job.layout.pipeline
                                : job.layout.tensor * job.layout.attention_data,
                   "GPUs of a stage");
}

}  // namespace gemmcast
