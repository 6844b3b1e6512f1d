#include "placement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "gemmcast/error.hpp"

namespace gemmcast::system {
namespace {

using workload::Part;
using workload::Shard;

/// Training starts from 16 bits, unless the weights stay frozen.
std::optional<Weights> format_of(const workload::Operation& operation, const Run& run,
                                 const Step& step) {
  if (run.weight_bits) return run.weight_bits == 4 ? Weights::int4 : Weights::int8;
  return step.trains() && step.lora_rank == 0 ? std::nullopt : operation.weights;
}

bool is_in_a_layer(const workload::Operation& operation) {
  return operation.part != Part::embedding && operation.part != Part::head;
}

/// Weights, gradients and the optimizer's state, of one instance.
void add_state(const workload::Operation& operation, const Run& run, const Step& step, double count,
               Memory& memory) {
  const double copies = real(copies_of(operation, run, step));
  const auto own_share = [&](Sharding from) {
    return count / (step.sharding >= from ? copies : 1);
  };
  const double bytes = held_parameters(operation, run, step) * stored_bytes(operation, run, step);
  memory.weights_bytes += bytes * own_share(Sharding::full);
  if (!step.trains()) return;
  const double learnt = learnt_parameters(operation, run, step);
  const double moments = run.optimizer == Optimizer::adam  ? 2
                         : run.optimizer == Optimizer::sgd ? 1
                                                           : 0;
  // Mixed precision keeps the weights in fp32 too.
  const double master = element_bytes(run.dtype) < 4 ? 1 : 0;
  memory.gradients_bytes += learnt * step.gradient_bytes * own_share(Sharding::gradients);
  memory.optimizer_bytes += learnt * 4 * (moments + master) * own_share(Sharding::optimizer);
}

void require_division(std::string_view split, std::int64_t ways, std::int64_t count,
                      std::string_view things) {
  if (count % ways != 0)
    throw InputError(fmt::format("{} {} does not divide the {} {}", split, ways, count, things));
}

}  // namespace

double Step::samples() const {
  double total = 0;
  for (const Sequences& alike : sequences) total += alike.count;
  return total;
}

double Step::tokens() const {
  double total = 0;
  for (const Sequences& alike : sequences) total += alike.count * alike.queries;
  return total / real(context);
}

Dtype activation_dtype(const Run& run) {
  if (element_bytes(run.dtype) >= 2) return run.dtype;
  return run.device->peak_tflops(Dtype::fp16) ? Dtype::fp16 : Dtype::fp32;
}

Gemm precision_of(const workload::Operation& operation, const Run& run, const Step& step) {
  if (operation.dtype) return {.dtype = *operation.dtype, .weights = operation.weights};
  const Dtype wide = activation_dtype(run);
  const std::optional<Weights> format = format_of(operation, run, step);
  if (!format) return {.dtype = operation.part == Part::head ? wide : run.dtype};
  // Frozen weights are widened before they are used.
  if (step.trains()) return {.dtype = wide};
  if (run.weight_bits) return {.dtype = run.dtype, .weights = format};
  const auto runs = [&](Dtype dtype) {
    return element_bytes(wide) == 2 && run.device->peak_tflops(dtype);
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

std::int64_t expert_tensor(const Run& run, const Step& step) {
  // Training gives a GPU whole experts, and takes their ranks from the other splits.
  if (step.trains()) return step.expert > 1 ? 1 : run.tensor;
  return run.tensor * step.attention_data / step.expert;
}

double held_parameters(const workload::Operation& operation, const Run& run, const Step& step) {
  const bool is_divided = operation.shard != Shard::none || operation.part == Part::embedding;
  return real(operation.parameters) / real(operation.part == Part::experts
                                               ? expert_tensor(run, step) * step.expert
                                           : is_divided ? run.tensor
                                                        : 1);
}

double learnt_parameters(const workload::Operation& operation, const Run& run, const Step& step) {
  const double held = held_parameters(operation, run, step);
  if (step.lora_rank == 0) return held;
  const auto* layer = std::get_if<workload::MatMul>(&operation.form);
  if (layer == nullptr || operation.part == Part::head || operation.part == Part::experts) return 0;
  return held * real(step.lora_rank) * (1 / real(layer->n) + 1 / real(layer->k));
}

double stored_bytes(const workload::Operation& operation, const Run& run, const Step& step) {
  // A 16-bit scale for every 32 weights of 4 bits; for 8 bits, too few to count.
  if (run.weight_bits) return run.weight_bits == 4 ? 4.5 / 8 : 1;
  if (const auto format = format_of(operation, run, step))
    return Gemm{.weights = format}.weight_bytes();
  return element_bytes(step.trains() || !is_in_a_layer(operation) ? activation_dtype(run)
                                                                  : run.dtype);
}

std::int64_t copies_of(const workload::Operation& operation, const Run& run, const Step& step) {
  const std::int64_t ways =
      operation.part == Part::experts ? expert_tensor(run, step) * step.expert : run.tensor;
  return std::max<std::int64_t>(1, run.gpus / (run.pipeline * ways));
}

std::pair<double, double> stage_shares(const workload::Workload& workload, const Run& run) {
  const double even = real(workload.layers) / real(run.pipeline);
  if (workload.layers == 0) return {1 / real(run.pipeline), 1 / real(run.pipeline)};
  return {std::ceil(even) / real(workload.layers), std::floor(even) / real(workload.layers)};
}

double cache_bytes(const workload::Workload& workload, const Run& run, const Step& step,
                   double keys) {
  double total = 0;
  for (const workload::Operation& operation : workload.operations) {
    const double ways = operation.shard == Shard::none ? 1 : real(run.tensor);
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
             elements * element_bytes(step.kv_dtype.value_or(activation_dtype(run))) *
             real(operation.count);
  }
  return total * stage_shares(workload, run).first;
}

ops::attention::Shape attention_shape(const workload::Attention& attention, const Sequences& alike,
                                      double ways, const Run& run, const Step& step) {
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
                              .kv_dtype = step.kv_dtype.value_or(activation_dtype(run))};
  // A compressed cache has fewer entries than there are queries, and each sees half on average.
  if (shape.keys < shape.queries && std::exchange(shape.is_causal, false))
    shape.keys = whole(alike.keys / 2);
  // A long prompt is cheaper with its keys written out for each head, unless few are chosen.
  const bool is_written_out = attention.cache_elements > attention.head_dim;
  if (attention.cache_elements == 0 ||
      (is_written_out && (step.trains() || (!shape.as_run().is_decode() && shape.window == 0))))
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

Memory memory_of(const workload::Workload& workload, const Run& run, const Step& step,
                 const Activations& activations) {
  const auto [fullest_share, last_share] = stage_shares(workload, run);
  const bool is_whole = run.pipeline == 1;
  const bool is_tied = std::ranges::none_of(workload.operations, [](const auto& one) {
    return one.part == Part::head && one.parameters > 0;
  });
  // The first stage has the embedding and most microbatches in flight; the last has the head.
  Memory first{.reserve_bytes = run.device->is_cpu() ? 0 : kContextBytes};
  Memory last = first;
  double layers_bytes = 0, end_bytes = 0;
  for (const workload::Operation& operation : workload.operations) {
    const double count = real(operation.count);
    const double bytes =
        count * held_parameters(operation, run, step) * stored_bytes(operation, run, step);
    if (is_in_a_layer(operation)) {
      add_state(operation, run, step, count * fullest_share, first);
      add_state(operation, run, step, count * last_share, last);
      layers_bytes += bytes;
      continue;
    }
    end_bytes += bytes;
    if (operation.part == Part::embedding) add_state(operation, run, step, count, first);
    if (operation.part == Part::head || is_tied || is_whole)
      add_state(operation, run, step, count, last);
  }
  if (step.sharding == Sharding::full && run.gpus > run.tensor * run.pipeline) {
    // The ends stay gathered. So do a layer, the next one, and a layer's gradients.
    first.buffers_bytes = last.buffers_bytes =
        end_bytes / (is_whole ? 1 : 2) + 3 * layers_bytes / std::max(3.0, real(workload.layers));
    // A stage keeps its weights and gradients whole from one microbatch to the next.
    if (!is_whole)
      first.buffers_bytes = last.buffers_bytes =
          (step.lora_rank > 0 ? 1 : 3) * (end_bytes / 2 + layers_bytes * fullest_share);
  }
  first.activations_bytes = last.activations_bytes = activations.bytes;
  if (step.trains()) {
    const double stages = real(run.pipeline);
    // Interleaving starts further microbatches before the first comes back.
    const double in_flight =
        std::min(step.microbatches,
                 stages + (step.virtual_stages > 1 ? (stages - 1) / real(step.virtual_stages) : 0));
    first.activations_bytes =
        activations.bytes * fullest_share * in_flight + activations.recomputed_bytes;
    last.activations_bytes = activations.bytes * last_share + activations.recomputed_bytes;
    last.logits_bytes = activations.logits_bytes;
  }
  return is_whole || last.total_bytes() > first.total_bytes() ? last : first;
}

void check_split(const workload::Workload& workload, const Run& run, const Step& step) {
  if (workload.layers > 0 && run.pipeline * step.virtual_stages >
                                 workload.layers + (step.virtual_stages > 1 ? run.pipeline : 0)) {
    throw InputError(fmt::format("{} layers cannot fill {} pipeline stages", workload.layers,
                                 run.pipeline * step.virtual_stages));
  }
  bool has_experts = false;
  bool is_divisible = false;
  for (const workload::Operation& operation : workload.operations) {
    is_divisible = is_divisible || operation.shard == Shard::input;
    const auto* layer = std::get_if<workload::MatMul>(&operation.form);
    if (layer != nullptr && operation.part == Part::experts) {
      has_experts = true;
      require_division("expert", step.expert, layer->experts, "experts");
    }
    const auto* attention = std::get_if<workload::Attention>(&operation.form);
    if (attention == nullptr || operation.shard == Shard::none) continue;
    require_division("tensor", run.tensor, attention->heads, "attention heads");
    // With fewer KV heads than GPUs, each head is copied to as many.
    if (attention->cache_elements == 0 && run.tensor % attention->kv_heads != 0)
      require_division("tensor", run.tensor, attention->kv_heads, "KV heads");
  }
  if (run.tensor > 1 && !is_divisible) {
    throw InputError(fmt::format(
        "{} has no layers that tensor parallelism divides: use data or pipeline parallelism",
        workload.name));
  }
  if (step.expert > 1 && !has_experts)
    throw InputError(fmt::format("{} has no experts to share out", workload.name));
  require_division("expert", step.expert,
                   step.trains() ? run.gpus / run.pipeline : run.tensor * step.attention_data,
                   "GPUs of a stage");
}

bool weights_fit(const workload::Workload& workload, const Run& run) {
  return memory_of(workload, run, {}).total_bytes() <= run.device->usable_bytes();
}

}  // namespace gemmcast::system
