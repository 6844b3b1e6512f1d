#include "kept_tensors.hpp"

#include <algorithm>
#include <utility>

#include "framework.hpp"
#include "placement.hpp"

namespace gemmcast {
namespace {

using workload::Part;
using workload::Shard;

/// Its figures are for one token.
class Keeper {
 public:
  Keeper(const workload::Workload& workload, const Job& job, const Step& step)
      : m_workload(workload), m_job(job), m_step(step) {
    for (const workload::Operation& operation : workload.operations) {
      m_current = &operation;
      std::visit([&](const auto& form) { add(form); }, operation.form);
    }
  }

  [[nodiscard]] Activations activations() const {
    const double tokens =
        m_step.samples() * m_step.sequences.front().queries / real(m_job.layout.context);
    const double layers = real(m_workload.layers);
    const double stream_bytes = m_hidden * m_stream_bytes / m_token_ways;
    const double layer_bytes = (m_kept_bytes + m_dropped_bytes) / layers;
    Activations kept{
        .bytes = m_framework.activation_allowance * m_kept_bytes,
        .backward_bytes = m_dropped_bytes / layers + m_gradient_bytes + stream_bytes,
        .head_bytes = m_norm_bytes + (m_job.lora_rank ? 0 : m_hidden * m_bytes / m_token_ways),
        .logits_bytes = m_logits * m_framework.logit_bytes,
        .microbatches = m_step.microbatches};
    if (m_job.recompute == Recompute::full) {
      // Under FSDP, Transformers' measured runs grow by two copies of each layer's input.
      const bool is_doubled = m_framework.family == Framework::Family::transformers &&
                              m_job.layout.sharding == Sharding::full && m_job.layout.gpus > 1;
      kept.bytes = (is_doubled ? 2 : 1) * layers * stream_bytes;
      kept.backward_bytes = layer_bytes + m_gradient_bytes + stream_bytes;
    }
    // A chunk of logits is about as large as the head's input, whose gradient is made at once.
    if (fuses_loss(m_workload, m_job)) kept.logits_bytes = 4 * m_hidden * m_bytes;
    for (double* bytes : {&kept.bytes, &kept.backward_bytes, &kept.head_bytes, &kept.logits_bytes})
      *bytes *= tokens;
    return kept;
  }

 private:
  /// The GPUs that divide a tensor: by its width, or else by its tokens.
  [[nodiscard]] double ways(bool is_divided) const {
    const bool has_own_tokens = m_current->part == Part::experts && m_job.layout.expert > 1;
    return is_divided || has_own_tokens ? real(m_job.layout.tensor) : m_token_ways;
  }

  /// `dropped_share` of it is computed again under selective recomputation.
  void keep(double bytes, double dropped_share = 0) {
    if (m_job.recompute != Recompute::selective) dropped_share = 0;
    m_kept_bytes += bytes * (1 - dropped_share) * real(m_current->count);
    m_dropped_bytes += bytes * dropped_share * real(m_current->count);
  }

  /// A product keeps its input only for the gradient of its weights, or of its adapter's.
  void add(const workload::MatMul& layer) {
    if (m_current->part == Part::head || layer.is_pooled) return;
    const bool is_last = m_current->shard == Shard::input;
    const double rows = real(layer.m * layer.active);
    if (is_last && m_current->part != Part::experts) m_hidden = std::max(m_hidden, real(layer.n));
    const double input_bytes = rows * real(layer.k) * m_bytes / ways(is_last);
    // A gate has the gradients of both its inputs. An adapter adds one of the gate's result, in the
    // adapter's own type.
    if (is_last && m_current->part != Part::attention) {
      const double of_adapter = !m_job.lora_rank ? 0 : m_is_autocast ? 4 / m_bytes : 1;
      m_gradient_bytes = std::max(m_gradient_bytes, (2 + of_adapter) * input_bytes);
    }
    const double adapted = adapted_share(*m_current, m_job);
    const double trained = m_job.lora_rank ? adapted : 1;
    keep(adapted * rows * real(m_job.lora_rank.value_or(0)) * m_bytes);
    // Autocast gives each product a copy of an input in fp32, as PEFT makes that of its adapters.
    if (m_is_autocast && (m_job.lora_rank || !is_last)) return keep(trained * input_bytes);
    // Attention keeps its own result, and joined products share their input.
    m_is_input_needed = m_is_input_needed || trained > 0;
    if (layer.is_joined || !std::exchange(m_is_input_needed, false)) return;
    if (!(is_last && m_current->part == Part::attention) && m_current->name != "router")
      keep(input_bytes * element_bytes(m_job.dtype) / m_bytes, 1);
  }

  void add(const workload::Attention& attention) {
    const double tensor = ways(m_current->shard != Shard::none);
    const double heads = std::ceil(real(attention.heads) / tensor);
    const double widths = real(attention.head_dim + attention.value_dim);
    // Queries and results, keys and values, and the softmax's sums.
    keep((heads + std::ceil(real(attention.kv_heads) / tensor)) * widths * m_bytes + 4 * heads,
         m_framework.recomputes_products ? 0.4 : 0);
    // The softmax, and a dropout's result and mask.
    if (!fuses_attention(m_workload, m_job, m_step.phase))
      keep(2.25 * heads *
           (attention.keys > 0 ? real(attention.keys) : m_step.sequences.front().keys) * m_bytes);
  }

  void add(const workload::Pass& pass) {
    const double divisor = ways(m_current->shard != Shard::none);
    if (m_current->part == Part::head) {
      m_logits += real(pass.kept_inputs) / divisor;
      return;
    }
    const bool is_on_stream = m_current->part == Part::other && m_current->parameters > 0;
    double bytes = real(pass.kept_inputs) * (is_on_stream ? m_stream_bytes : m_bytes);
    if (m_framework.is_eager) {
      bytes = std::max(bytes, real(pass.kept_unfused) * (m_current->parameters > 0 ? 2 : m_bytes));
      if (m_current->parameters > 0 && pass.kernels > 1 && !m_job.lora_rank)
        bytes += real(pass.kept_result) * (is_on_stream ? m_stream_bytes : m_bytes);
    }
    if (is_on_stream) m_norm_bytes = std::max(m_norm_bytes, bytes / divisor);
    keep(bytes / divisor, m_framework.recomputes_products ? 0.5 : 0);
  }

  void add(const auto& /*other*/) {}

  const workload::Workload& m_workload;
  const Job& m_job;
  const Step& m_step;
  const Framework& m_framework = framework_of(m_workload, m_job);
  double m_bytes = element_bytes(activation_dtype(m_job));
  bool m_is_autocast = autocasts(m_workload, m_job);
  /// Of the residual stream, which has the type of the weights.
  double m_stream_bytes = m_is_autocast && !m_job.lora_rank ? 4 : m_bytes;
  double m_token_ways = m_job.layout.is_sequence_parallel ? real(m_job.layout.tensor) : 1;
  const workload::Operation* m_current = nullptr;
  bool m_is_input_needed = false;
  /// Of all layers.
  double m_kept_bytes = 0, m_dropped_bytes = 0;
  double m_hidden = 0, m_logits = 0, m_norm_bytes = 0, m_gradient_bytes = 0;
};

}  // namespace

Activations kept_tensors(const workload::Workload& workload, const Job& job, const Step& step) {
  return Keeper(workload, job, step).activations();
}

}  // namespace gemmcast
