#pragma once

// What an engine or a framework adds to the operations' models. None belongs to a model or a
// device.

#include <functional>
#include <map>

#include "data/table_reader.hpp"
#include "gemmcast/system/software.hpp"

namespace gemmcast::system {

struct EngineConstants {
  /// So many of a trial's figures shape the typical set.
  static constexpr std::size_t kSharedFigures = 4;

  // Of each kind of work, its time over its model's.
  double gemm_cost = 1, attention_cost = 1, experts_cost = 1, other_cost = 1, exchange_cost = 1.2;
  /// Of a step with a prompt in it: all its kernels, and further its experts.
  double prefill_cost = 1, prefill_experts_cost = 1;
  /// On other makers' boards, whose kernels no row has timed.
  double port_cost = 1.3;
  /// The host's time: for a step, for each sequence in it, and for each layer outside a graph.
  double step_us = 500, sequence_us = 10, layer_us = 300;
  /// Before a request's first token: for itself, and for each token of its prompt.
  double request_ms = 10, token_us = 3;
  /// Of the steps with a prompt, those in which the other sequences decode.
  double mixing_share = 0.8;
  /// Requests that start together: the prompts ahead of one are this share of a power of the batch.
  double bunching_share = 0.3, bunching_exponent = 0.7;
  /// The power of their number by which groups in step wait for one another's prompts.
  double lockstep_exponent = 0.3;
  /// Power above idle: as a share of the kernels' own, and of the limit at the memory's peak rate,
  /// at the arithmetic's, and regardless.
  double power_gain = 0.4, traffic_share = 0.3, arithmetic_share = 0.4, awake_share = 0.1;
  /// Half of a 90% interval, as a natural logarithm.
  double log_error = 0.35;
};

struct FrameworkConstants {
  /// What one framework keeps in memory says nothing of another, so the typical set has ZeRO's
  /// counts.
  static constexpr std::size_t kSharedFigures = 1;

  double gemm_cost = 1, attention_cost = 1, experts_cost = 1, other_cost = 1.5;
  /// Of exchanges: those that a layer waits for, those that route tokens, and those between copies.
  double waited_cost = 1, routing_cost = 0.7, copies_cost = 1;
  /// The host's time for each fused kernel, which stands for several operators.
  double dispatch_us = 60;
  /// Of a step, for each doubling of the copies.
  double straggler_share = 0.01;
  /// ZeRO's counts: a 16-bit gradient, and an fp32 weight with two moments.
  double gradient_bytes = 2, optimizer_bytes = 12;
  /// A logit in 16 bits, its softmax in fp32, and its gradient.
  double logit_bytes = 8;
  /// Over what fused kernels keep, and further under selective recomputation, which each defines.
  double activation_cost = 1.1, selective_cost = 1;
  /// Of the activations, those that tensor parallelism leaves whole on each GPU.
  double gathered_share = 0.005;
  double reserve_gib = 2;
  double log_error = 0.25;
};

// The last of each is the interval's width, which is set after a fit.
std::vector<SoftwareConstant> constants_of(EngineConstants& set);
std::vector<SoftwareConstant> constants_of(FrameworkConstants& set);

/// A measured run. Its first figure is the one that the interval is of.
template <typename Set>
struct Trial {
  using Figures = std::array<std::optional<double>, 4>;

  /// The engine or framework.
  std::string software{};
  Figures measured{};
  std::array<double, 4> weights{1, 1, 1, 1};
  std::function<Figures(const Set&)> predict{};
};

/// One set for each engine or framework, and a typical one.
template <typename Set>
class ConstantSets {
 public:
  /// Round numbers that need no measurement.
  ConstantSets() = default;
  /// Fitted to the public runs.
  static const ConstantSets& built_in();

  [[nodiscard]] const Set& of(std::string_view software) const;
  [[nodiscard]] std::vector<std::string_view> names() const {
    std::vector<std::string_view> all;
    all.reserve(m_sets.size());
    for (const auto& [name, set] : m_sets) all.emplace_back(name);
    return all;
  }
  /// A table of `constant`, such as `vllm.step_us`, and `value`.
  void read(TableReader& table);
  [[nodiscard]] std::vector<std::pair<std::string, double>> values() const;

  /// Each one's set moves, by this share of the usual freedom, to fit its own trials.
  void fit_each(const std::vector<Trial<Set>>& trials, double freedom = 1);
  /// The typical set fits all the trials, and the others then depart from it.
  static ConstantSets fitted_to(const std::vector<Trial<Set>>& trials);

 private:
  static constexpr std::string_view kTypical = "typical";

  Set& own_set(std::string_view software);

  std::map<std::string, Set, std::less<>> m_sets{{std::string(kTypical), Set{}}};
};

using Engines = ConstantSets<EngineConstants>;
using Frameworks = ConstantSets<FrameworkConstants>;

}  // namespace gemmcast::system
