#include "memory.hpp"

#include <algorithm>
#include <array>

#include "framework.hpp"
#include "placement.hpp"

namespace gemmcast {
namespace {

using workload::Part;

/// What a stage holds whatever the batch.
struct State {
  double weights_bytes = 0, gradients_bytes = 0, optimizer_bytes = 0;
  /// Parameters that this GPU updates, and the largest tensor of them.
  double updated = 0, largest_updated = 0;
  /// The largest gradient that is made at once, and the largest weight that is widened.
  double largest_gradient_bytes = 0, largest_widened_bytes = 0;
  /// Of gathered weights, and of the buckets in which gradients are summed.
  double buffers_bytes = 0;
};

void add_state(const workload::Operation& operation, const workload::Workload& workload,
               const Job& job, double count, State& state) {
  const double held = held_parameters(operation, job);
  if (!job.trains()) {
    state.weights_bytes += count * held * stored_bytes(operation, job);
    return;
  }
  const double copies = real(copies_of(operation, job));
  const auto own_share = [&](Sharding from, Offload offloaded_from) {
    return job.offload >= offloaded_from ? 0 : count / (job.layout.sharding >= from ? copies : 1);
  };
  const StateBytes bytes = state_bytes(operation, workload, job);
  const double learnt = learnt_parameters(operation, job);
  const double frozen_bytes = job.lora_rank ? held * stored_bytes(operation, job) : 0;
  const double updated = learnt * own_share(Sharding::optimizer, Offload::optimizer);
  state.weights_bytes +=
      (frozen_bytes + learnt * bytes.weight) * own_share(Sharding::full, Offload::weights);
  state.gradients_bytes +=
      learnt * bytes.gradient * own_share(Sharding::gradients, Offload::optimizer);
  state.optimizer_bytes += updated * (bytes.master + bytes.moments);
  state.updated += updated;
  state.largest_updated = std::max(state.largest_updated, updated / count);
  state.largest_gradient_bytes = std::max(state.largest_gradient_bytes, learnt * bytes.weight);
  if (job.lora_rank && operation.weights) {
    const auto* layer = std::get_if<workload::MatMul>(&operation.form);
    const double matrices = layer == nullptr ? 1 : real(layer->experts);
    state.largest_widened_bytes = std::max(state.largest_widened_bytes, 2 * held / matrices);
  }
}

/// What the optimizer allocates for one update.
double update_bytes(const workload::Workload& workload, const Job& job, const State& state) {
  switch (optimizer_of(workload, job)) {
    // PyTorch's `foreach` takes the roots of all second moments at once.
    case Optimizer::adam:
      return framework_of(workload, job).family == Framework::Family::transformers
                 ? state.updated * element_bytes(job.optimizer_dtype)
                 : 0;
    // One tensor at a time: in fp32 its gradient, itself, and two of the update.
    case Optimizer::adafactor:
      return state.largest_updated * (job.optimizer_dtype == Dtype::fp32 ? 12 : 20);
    case Optimizer::muon: return state.largest_updated * 2 * element_bytes(job.optimizer_dtype);
    default: return 0;
  }
}

/// `kept_bytes` is of all the microbatches in flight, and `share` of the layers.
Memory training_peak(const workload::Workload& workload, const Job& job, const State& state,
                     const Activations& own, double kept_bytes) {
  const Framework& framework = framework_of(workload, job);
  const bool is_summing = framework.keeps_gradients || own.microbatches > 1;
  const Memory resting{.weights_bytes = state.weights_bytes,
                       .gradients_bytes = state.gradients_bytes,
                       .optimizer_bytes = state.optimizer_bytes,
                       .buffers_bytes = state.buffers_bytes};
  // Autocast keeps its copies of the weights to the end of the forward pass.
  const double cast_bytes = autocasts(workload, job) ? 2 * state.updated : 0;
  // A gradient is made whole before it is added to the sum.
  const double new_gradient_bytes = framework.keeps_gradients ? 0 : state.largest_gradient_bytes;

  Memory loss = resting;
  if (!is_summing)
    loss.gradients_bytes =
        fuses_loss(workload, job) ? std::min(new_gradient_bytes, state.gradients_bytes) : 0;
  loss.activations_bytes = kept_bytes + own.head_bytes;
  Memory last_layer = loss;
  loss.logits_bytes = own.logits_bytes;
  // Layers that will be recomputed free them before the loss's backward pass, which takes a sixth
  // more than its forward pass.
  loss.buffers_bytes += job.recompute == Recompute::full
                            ? std::max(0.0, cast_bytes - own.logits_bytes / 6)
                            : cast_bytes;

  const double layers = std::max(1.0, real(workload.layers));
  last_layer.activations_bytes = kept_bytes + own.backward_bytes;
  last_layer.buffers_bytes += state.largest_widened_bytes +
                              (job.recompute == Recompute::full ? cast_bytes / layers : cast_bytes);
  last_layer.gradients_bytes =
      is_summing ? state.gradients_bytes : std::min(new_gradient_bytes, state.gradients_bytes);

  Memory first_layer = resting;
  first_layer.activations_bytes = kept_bytes / layers + own.backward_bytes;
  first_layer.buffers_bytes += state.largest_widened_bytes + cast_bytes / layers;
  // The gradients of this layer and of the embedding are still to come.
  if (!is_summing)
    first_layer.gradients_bytes =
        std::max(0.0, state.gradients_bytes - new_gradient_bytes) * (1 - 1 / layers);

  Memory update = resting;
  update.buffers_bytes +=
      std::max(update_bytes(workload, job, state), is_summing ? new_gradient_bytes : 0);
  return std::ranges::max(std::array{loss, last_layer, first_layer, update}, {},
                          &Memory::total_bytes);
}

/// Of one stage.
double buffers_bytes(const workload::Workload& workload, const Job& job, const State& state) {
  const ParallelLayout& layout = job.layout;
  double layers_bytes = 0, end_bytes = 0;
  for (const workload::Operation& operation : workload.operations) {
    (is_in_a_layer(operation) ? layers_bytes : end_bytes) +=
        real(operation.count) * held_parameters(operation, job) * stored_bytes(operation, job);
  }
  const bool has_copies = layout.gpus > layout.tensor * layout.pipeline;
  const double layer_bytes = layers_bytes / std::max(3.0, real(workload.layers));
  if (!(layout.sharding == Sharding::full && has_copies) && job.offload != Offload::weights) {
    // Offloaded gradients leave layer by layer. DDP copies all of them into its buckets.
    if (job.offload == Offload::optimizer) return job.lora_rank ? 0 : end_bytes / 2 + layer_bytes;
    const bool is_ddp = has_copies && layout.sharding == Sharding::none &&
                        !framework_of(workload, job).keeps_gradients;
    return is_ddp ? state.gradients_bytes : 0;
  }
  // The ends stay gathered. So do a layer, the next one, and a layer's gradients.
  if (layout.pipeline == 1) return end_bytes + (job.lora_rank ? 2 : 3) * layer_bytes;
  // A stage keeps its weights and gradients whole from one microbatch to the next.
  return (job.lora_rank ? 1 : 3) *
         (end_bytes / 2 + layers_bytes * stage_shares(workload, layout).first);
}

}  // namespace

StateBytes state_bytes(const workload::Operation& operation, const workload::Workload& workload,
                       const Job& job) {
  const Framework& framework = framework_of(workload, job);
  const double wide = element_bytes(activation_dtype(job));
  const double exact = std::max(wide, element_bytes(job.optimizer_dtype));
  StateBytes bytes{wide, wide};
  // Transformers hands ZeRO's first two stages, and an offloaded optimizer, to DeepSpeed.
  const bool is_zero = job.offload == Offload::optimizer ||
                       job.layout.sharding == Sharding::optimizer ||
                       job.layout.sharding == Sharding::gradients;
  if (exact > wide) {
    bytes = !framework.casts_weights ? StateBytes{wide, framework.gradient_bytes, exact}
            : is_zero                ? StateBytes{wide, wide, exact}
                                     : StateBytes{exact, exact};
  }
  const bool is_matrix =
      is_in_a_layer(operation) && std::holds_alternative<workload::MatMul>(operation.form);
  switch (optimizer_of(workload, job)) {
    case Optimizer::sgd: bytes.moments = exact; break;
    case Optimizer::adam: bytes.moments = 2 * exact; break;
    // bitsandbytes has a scale for 256 moments, and Transformers leaves an embedding's in fp32.
    case Optimizer::adam_8bit:
      bytes.moments =
          operation.part == Part::embedding && framework.family == Framework::Family::transformers
              ? 8
              : 2 + 8.0 / 256;
      break;
    // Adam takes what is no hidden matrix.
    case Optimizer::muon: bytes.moments = (is_matrix ? 1 : 2) * exact; break;
    default: break;
  }
  return bytes;
}

Memory memory_of(const workload::Workload& workload, const Job& job,
                 const Activations& activations) {
  const auto [largest_share, last_share] = stage_shares(workload, job.layout);
  const bool is_whole = job.layout.pipeline == 1;
  const bool is_tied = std::ranges::none_of(workload.operations, [](const auto& one) {
    return one.part == Part::head && one.parameters > 0;
  });
  // The first stage has the embedding and most microbatches in flight; the last has the head.
  State first, last;
  for (const workload::Operation& operation : workload.operations) {
    const double count = real(operation.count);
    const bool is_layer = is_in_a_layer(operation);
    if (!is_whole && (is_layer || operation.part == Part::embedding))
      add_state(operation, workload, job, count * (is_layer ? largest_share : 1), first);
    if (is_layer || operation.part == Part::head || is_tied || is_whole)
      add_state(operation, workload, job, count * (is_layer ? last_share : 1), last);
  }
  if (!job.trains())
    return {.weights_bytes = std::max(first.weights_bytes, last.weights_bytes),
            .activations_bytes = activations.bytes};
  last.buffers_bytes = buffers_bytes(workload, job, last);
  const Memory at_end =
      training_peak(workload, job, last, activations, activations.bytes * last_share);
  if (is_whole) return at_end;
  const double stages = real(job.layout.pipeline);
  // Interleaving starts further microbatches before the first comes back.
  const double in_flight = std::min(
      activations.microbatches,
      stages +
          (job.layout.virtual_stages > 1 ? (stages - 1) / real(job.layout.virtual_stages) : 0));
  first.buffers_bytes = buffers_bytes(workload, job, first);
  const Memory at_start = training_peak(
      workload, job, first,
      {.backward_bytes = activations.backward_bytes, .microbatches = activations.microbatches},
      activations.bytes * largest_share * in_flight);
  return std::ranges::max(at_start, at_end, {}, &Memory::total_bytes);
}

BoardMemory memory_under(const Overheads& c, const Program& program, const Job& job) {
  // Of the blocks that it caches, the allocator can give back only those of which no part is in
  // use.
  constexpr double kPinnedShare = 1.0 / 3;
  Memory memory = program.memory;
  memory.gradients_bytes *= c.gradient_cost;
  memory.optimizer_bytes *= c.optimizer_cost;
  memory.logits_bytes *= c.logit_cost;
  memory.activations_bytes *= c.activation_cost;
  const double fixed_bytes =
      (c.reserve_gib + (job.layout.gpus > 1 ? c.collectives_gib : 0)) * 0x1p30;
  const double cached_bytes =
      c.cached_share * (memory.activations_bytes + memory.logits_bytes + memory.buffers_bytes);
  const double held_bytes = memory.total_bytes() + fixed_bytes;
  const double room_bytes = job.device().usable_bytes() - held_bytes;
  memory.reserve_bytes =
      fixed_bytes + std::clamp(room_bytes, kPinnedShare * cached_bytes, cached_bytes);
  return {memory, held_bytes + kPinnedShare * cached_bytes, held_bytes + cached_bytes};
}

}  // namespace gemmcast
