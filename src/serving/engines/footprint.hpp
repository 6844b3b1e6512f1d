#pragma once

#include <set>

#include "gemmcast/serving.hpp"
#include "program/placement.hpp"

namespace gemmcast::engines {

inline constexpr double kGib = 0x1p30;

/// What a model needs on the GPU of a replica that holds most, whichever engine serves it.
class Footprint {
 public:
  /// Both must outlive it.
  Footprint(const workload::Workload& workload, const Serving& serving);

  /// What the driver gives in all, and what is free once a process has started on it.
  [[nodiscard]] double board_bytes() const { return m_job.device().usable_bytes(); }
  [[nodiscard]] double free_bytes() const;

  /// As loaded, with the kernels' padding, any towers, and the layer that drafts.
  [[nodiscard]] double weights_bytes() const { return m_weights_bytes; }
  /// The peak of a step of so many tokens in each group. Its sampler runs once the layers have
  /// freed their activations, but the experts' workspace stays.
  [[nodiscard]] double step_bytes(std::int64_t tokens, double sampler_bytes = 0) const;
  /// Of a step of so many sequences.
  [[nodiscard]] double logits(std::int64_t sequences) const;
  /// CUDA graphs for the batches up to that one.
  [[nodiscard]] double graphs_bytes(std::int64_t max_batch) const;
  /// NCCL's buffers. NVLink SHARP, which an NVSwitch has from Hopper on, takes far more.
  [[nodiscard]] double collectives_bytes(bool may_use_sharp = true) const;

  /// What one sequence of that length keeps.
  [[nodiscard]] double cache_bytes(double tokens) const;
  /// The longest that fits in so many bytes.
  [[nodiscard]] std::int64_t longest_sequence(double bytes) const;

  /// Of one expert on one GPU, where those are in block FP8.
  [[nodiscard]] std::optional<std::int64_t> block_fp8_expert_width() const { return m_fp8_width; }
  /// In a layer, those that would have to be repeated for each GPU to have as many.
  [[nodiscard]] std::int64_t redundant_experts() const { return m_redundant_experts; }
  /// Whether its width gives each GPU of a stage whole blocks of its weights' format.
  [[nodiscard]] bool divides_over_stage(workload::Part part) const {
    return !m_indivisible.contains(part);
  }
  [[nodiscard]] Dtype kv_dtype() const { return kv_dtype_of(m_workload, m_job); }

 private:
  void add_layer(const workload::Operation& operation, const workload::MatMul& layer);

  const workload::Workload& m_workload;
  const Job& m_job;
  double m_queries;
  /// 1, or a little more with a layer that drafts.
  double m_layers_share = 1;
  /// Of the cache, over its bare elements.
  double m_scales_cost = 1;
  double m_weights_bytes = 0;
  // For each token.
  double m_dense_elements = 0, m_expert_elements = 0, m_vocabulary = 0;
  std::optional<std::int64_t> m_fp8_width;
  std::int64_t m_redundant_experts = 0;
  std::set<workload::Part> m_indivisible;
};

}  // namespace gemmcast::engines
