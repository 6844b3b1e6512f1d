#include "footprint.hpp"

#include <algorithm>

#include "data/device_facts.hpp"
#include "program/placement.hpp"

namespace gemmcast::engines {

using workload::Part;

Footprint::Footprint(const workload::Workload& workload, const Serving& serving)
    : m_workload(workload),
      m_job(serving),
      m_queries(real(serving.draft_tokens.value_or(0) + 1)),
      m_weights_bytes(memory_of(workload, serving).weights_bytes) {
  for (const workload::Operation& operation : workload.operations) {
    if (const auto* layer = std::get_if<workload::MatMul>(&operation.form))
      add_layer(operation, *layer);
  }
  // llama.cpp's narrow caches have a scale of 16 bits for every 32 elements.
  if (const double bytes = element_bytes(kv_dtype());
      bytes < 2 && engine_of(workload, serving) == ServingEngine::llama_cpp)
    m_scales_cost += 0.0625 / bytes;
  if (serving.draft_tokens && workload.checkpoint.has_mtp && workload.layers > 0)
    m_layers_share += real(serving.layout.pipeline) / real(workload.layers);
  m_weights_bytes = m_layers_share * m_weights_bytes +
                    2 * real(workload.checkpoint.tower_parameters) / real(serving.layout.tensor);
}

void Footprint::add_layer(const workload::Operation& operation, const workload::MatMul& layer) {
  if (layer.is_head) m_vocabulary = real(layer.n);
  const bool is_down = operation.shard == workload::Shard::input;
  const double hidden = real(is_down ? layer.n : layer.k);
  if (operation.part != Part::experts) {
    if (!is_down) return;
    // The gate, the projection and their product, beside the residual stream and its norms.
    m_dense_elements =
        std::max(m_dense_elements, 3 * real(layer.k) / real(m_job.layout.tensor) + 4 * hidden);
    const std::int64_t block = operation.weights == Weights::fp8_block ? 128 : 1;
    if (layer.k % (block * m_job.layout.tensor * m_job.layout.attention_data) != 0)
      m_indivisible.insert(operation.part);
    return;
  }
  m_redundant_experts = expert_slots(layer, m_job) - layer.experts;
  const double width = real(is_down ? layer.k : layer.n) / real(expert_tensor(m_job));
  if (is_down)
    m_expert_elements =
        std::max(m_expert_elements, real(layer.active) * (std::max(hidden, 2 * width) + width));
  if (operation.weights == Weights::fp8_block) m_fp8_width = whole(width);
  if (operation.weights != Weights::mxfp4) return;
  // Marlin's tiles, which give gpt-oss the weights that its servers log.
  const double padding = padded(hidden, 256) * padded(width, 128) / (hidden * width) - 1;
  m_weights_bytes += padding * real(operation.count) *
                     stage_shares(m_workload, m_job.layout).first *
                     held_parameters(operation, m_job) * stored_bytes(operation, m_job);
}

double Footprint::free_bytes() const {
  const Device& device = m_job.device();
  // Metal's working set already leaves the host its share. A GB10 had 102 of its 122 GiB free.
  if (device.is_cpu() || maker_of(device) == Maker::apple) return board_bytes();
  if (has_unified_memory(device)) return 0.84 * board_bytes();
  // A context is mostly each SM's local memory.
  return board_bytes() - std::min(0.6 * kGib, 4.5 * 0x1p20 * device.sm_count);
}

double Footprint::step_bytes(std::int64_t tokens, double sampler_bytes) const {
  const double token_bytes = real(tokens) * element_bytes(m_job.dtype);
  // Every GPU's experts may be sent any group's tokens.
  return token_bytes * real(m_job.layout.attention_data) * m_expert_elements +
         std::max(token_bytes * m_dense_elements, sampler_bytes);
}

double Footprint::logits(std::int64_t sequences) const {
  return real(sequences) * m_queries * m_vocabulary;
}

double Footprint::graphs_bytes(std::int64_t max_batch) const {
  // A graph's nodes take memory, so it grows with the layers and the sizes that are captured.
  const double sizes_share = std::min(1.0, 0.25 + real(max_batch) / 256);
  return 16 * 0x1p20 * sizes_share * real(m_workload.layers) / real(m_job.layout.pipeline);
}

double Footprint::collectives_bytes(bool may_use_sharp) const {
  if (m_job.layout.tensor * m_job.layout.attention_data == 1) return 0;
  const bool has_sharp = may_use_sharp && m_job.device().architecture.sm_version >= 90 &&
                         m_job.cluster.fabric->name() == "nvswitch";
  return (has_sharp ? 1.8 : 0.35) * kGib;
}

double Footprint::cache_bytes(double tokens) const {
  return std::max(
      1.0, m_scales_cost * m_layers_share * gemmcast::cache_bytes(m_workload, m_job, tokens));
}

std::int64_t Footprint::longest_sequence(double bytes) const {
  std::int64_t length = 0;
  for (std::int64_t step = 1 << 23; step > 0; step /= 2) {
    if (cache_bytes(real(length + step)) <= bytes) length += step;
  }
  return length;
}

}  // namespace gemmcast::engines
