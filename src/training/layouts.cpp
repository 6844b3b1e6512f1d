// The search over a job's GPUs, splits and recipes.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "gemmcast/error.hpp"
#include "program/framework.hpp"
#include "program/placement.hpp"
#include "training.hpp"

namespace gemmcast {
namespace {

constexpr std::int64_t kUsualGpus = 8;
// The largest batches that people train with.
constexpr double kMostBatchTokens = 0x1p24;

template <typename Enum>
std::vector<Enum> all_unless(std::optional<Enum> given, Enum last) {
  if (given) return {*given};
  std::vector<Enum> all;
  for (int value = 0; value <= static_cast<int>(last); ++value)
    all.push_back(static_cast<Enum>(value));
  return all;
}

/// What is not searched takes its plain value.
TrainingGoal narrowed(TrainingGoal goal, const Framework& framework) {
  LayoutChoice& layout = goal.layout;
  if (is_laid_out(goal)) {
    layout.sharding = layout.sharding.value_or(Sharding::none);
    goal.recompute = goal.recompute.value_or(Recompute::none);
    goal.micro_batch = goal.micro_batch.value_or(1);
    layout.virtual_stages = layout.virtual_stages.value_or(1);
  }
  if (framework.family == Framework::Family::transformers) {
    for (auto* degree : {&layout.tensor, &layout.pipeline, &layout.context, &layout.expert})
      *degree = degree->value_or(1);
  }
  return goal;
}

class TrainingSearch {
 public:
  TrainingSearch(Costs& costs, const workload::Workload& workload, const Training& like,
                 const TrainingGoal& goal)
      : m_costs(costs),
        m_workload(workload),
        m_framework(framework_named(like.framework)),
        m_asked(goal),
        m_goal(narrowed(goal, m_framework)) {}

  /// Each split, on as many of those GPUs as it can use.
  void try_layouts(Training t, std::int64_t most) {
    constexpr std::int64_t kMostWays = 64, kShortestPart = 2048;
    const std::int64_t node = std::min<std::int64_t>(t.cluster.fabric->gpus_per_node(), 8);
    t.layout.is_sequence_parallel = m_goal.layout.is_sequence_parallel;
    for (const std::int64_t tensor : choices(m_goal.layout.tensor, std::min(most, node), most)) {
      for (const std::int64_t pipeline :
           choices(m_goal.layout.pipeline, std::min({most / tensor, m_workload.layers, kMostWays}),
                   most)) {
        for (const std::int64_t context :
             choices(m_goal.layout.context,
                     std::min({most / tensor / pipeline, t.sequence / kShortestPart, kMostWays}))) {
          for (const std::int64_t expert :
               choices(m_goal.layout.expert,
                       has_experts(m_workload) ? std::min(most / pipeline, kMostWays) : 1)) {
            std::tie(t.layout.tensor, t.layout.pipeline, t.layout.context, t.layout.expert) =
                std::tie(tensor, pipeline, context, expert);
            try_split(t, most);
          }
        }
      }
    }
  }

  /// The least days of those that fit, with room if any has it.
  [[nodiscard]] std::optional<double> least_days() const {
    if (m_options.empty()) return std::nullopt;
    return std::ranges::min(m_options, {},
                            [](const TrainingOption& one) {
                              return std::pair(one.prediction.is_close, one.days());
                            })
        .days();
  }

  std::vector<TrainingOption> ranked() {
    if (m_options.empty() && !m_closest) throw InputError(m_refusal);
    if (m_options.empty()) return {*m_closest};
    std::ranges::stable_sort(m_options, {},
                             [&](const TrainingOption& one) { return order_of(one); });
    return m_options;
  }

  void take(TrainingSearch other) {
    std::ranges::move(other.m_options, std::back_inserter(m_options));
    if (other.m_closest) note_closest(*other.m_closest);
    if (m_refusal.empty()) m_refusal = other.m_refusal;
  }

 private:
  /// The most that divide the batch and the experts; of those, the most that fill whole nodes; and
  /// the most that stay within one node, which a slow network can make the quickest.
  [[nodiscard]] std::set<std::int64_t> replica_counts(const Training& t, std::int64_t most) const {
    const ParallelLayout& layout = t.layout;
    const std::int64_t each =
        whole(real(layout.tensor) * real(layout.pipeline) * real(layout.context));
    const std::int64_t micro_batch = m_goal.micro_batch.value_or(1);
    const std::int64_t sequences =
        m_goal.global_batch.value_or(whole(kMostBatchTokens / real(t.sequence)));
    const std::int64_t node = t.cluster.fabric->gpus_per_node();
    std::set<std::int64_t> counts;
    const auto add_most = [&](std::int64_t gpus, std::int64_t unit_gpus, std::size_t wanted) {
      for (std::int64_t count =
               std::min(gpus / each, std::max<std::int64_t>(1, sequences / micro_batch));
           count > 0 && wanted > 0; --count) {
        if ((m_goal.global_batch && sequences % (count * micro_batch) != 0) ||
            count * each % unit_gpus != 0 || count * each / layout.pipeline % layout.expert != 0)
          continue;
        counts.insert(count);
        --wanted;
      }
    };
    // A layout that is given whole is asked about on just its GPUs.
    if (is_laid_out(m_asked) && !m_asked.days) return {std::max<std::int64_t>(1, most / each)};
    add_most(most, 1, m_goal.global_batch ? 2 : 1);
    add_most(most, node, 1);
    if (most <= 2 * node) add_most(std::min(most, node), 1, 1);
    // With none, one is tried for the reason why.
    return counts.empty() ? std::set<std::int64_t>{1} : counts;
  }

  /// Each GPU gets a few sequences, so that any split has work, up to the largest usual batch.
  [[nodiscard]] std::int64_t global_batch_of(const Training& t) const {
    if (m_goal.global_batch) return *m_goal.global_batch;
    const double micro_batch = real(m_asked.micro_batch.value_or(1));
    const double replicas = real(t.layout.replicas());
    const double wanted =
        real(t.layout.replica_gpus()) * (is_laid_out(m_asked) && m_asked.micro_batch ? 1 : 8);
    const double allowed =
        std::max(1.0, kMostBatchTokens / real(t.sequence) / replicas / micro_batch);
    return whole(replicas * micro_batch * (wanted <= allowed ? wanted : std::floor(allowed)));
  }

  /// Of each split, the best plan alone is kept.
  void try_split(Training t, std::int64_t most) {
    std::optional<TrainingOption> best;
    const double each = real(t.layout.tensor) * real(t.layout.pipeline) * real(t.layout.context);
    if (each > real(most)) {
      if (m_refusal.empty())
        m_refusal = fmt::format("that split needs more than the {} GPUs of --gpus", most);
      return;
    }
    for (const std::int64_t replicas : replica_counts(t, most)) {
      t.layout.gpus = replicas * t.layout.replica_gpus();
      t.global_batch = global_batch_of(t);
      try_recipes(t, best);
    }
    if (best) m_options.push_back(*best);
  }

  void try_recipes(Training t, std::optional<TrainingOption>& best) {
    for (const std::int64_t micro_batch :
         choices(m_goal.micro_batch, std::clamp<std::int64_t>(32768 / t.sequence, 1, 64))) {
      if (micro_batch > 1 && !m_goal.micro_batch &&
          t.global_batch % (micro_batch * t.layout.replicas()) != 0)
        break;
      for (const std::int64_t virtual_stages :
           choices(m_goal.layout.virtual_stages,
                   t.layout.pipeline > 1
                       ? std::min<std::int64_t>(m_workload.layers / t.layout.pipeline, 8)
                       : 1)) {
        for (const Sharding sharding : all_unless(m_goal.layout.sharding, Sharding::full)) {
          std::tie(t.micro_batch, t.layout.virtual_stages, t.layout.sharding) =
              std::tie(micro_batch, virtual_stages, sharding);
          if (m_goal.layout.sharding || is_usual_sharding(t.layout)) try_recomputing(t, best);
        }
      }
    }
  }

  [[nodiscard]] bool is_usual_sharding(const ParallelLayout& layout) const {
    using enum Framework::Family;
    // One replica has nothing to shard.
    if (layout.gpus == layout.tensor * layout.pipeline) return layout.sharding == Sharding::none;
    if (m_framework.family == torchtitan) return layout.sharding == Sharding::full;
    if (m_framework.family == transformers)
      return layout.sharding == Sharding::none || layout.sharding == Sharding::full;
    // Other frameworks do not run a pipeline over sharded gradients.
    return layout.sharding <= Sharding::optimizer || layout.pipeline == 1;
  }

  /// Only as much as it takes to fit with room to spare.
  void try_recomputing(Training t, std::optional<TrainingOption>& best) {
    for (const Recompute recompute : all_unless(m_goal.recompute, Recompute::full)) {
      if (!m_goal.recompute && recompute == Recompute::selective &&
          m_framework.family == Framework::Family::transformers)
        continue;
      t.recompute = recompute;
      try {
        const TrainingOption option{t, predict_training(m_costs, m_workload, t)};
        note_closest(option);
        if (option.prediction.fits && (!best || order_of(option) < order_of(*best))) best = option;
        if (option.prediction.fits && !option.prediction.is_close) return;
      } catch (const InputError& error) {
        if (m_refusal.empty()) m_refusal = error.what();
        return;
      }
    }
  }

  void note_closest(const TrainingOption& option) {
    if (!m_closest || fullness_of(option) < fullness_of(*m_closest)) m_closest = option;
  }

  static double fullness_of(const TrainingOption& option) {
    return option.prediction.memory.total_bytes() / option.training.cluster.device->usable_bytes();
  }

  [[nodiscard]] std::array<double, 5> order_of(const TrainingOption& option) const {
    const TrainingPrediction& p = option.prediction;
    const Cluster& cluster = option.training.cluster;
    const double gpus = real(option.training.layout.gpus);
    const double token_s = 1 / p.tokens_per_s;
    const Objective objective = m_goal.objective;
    const bool is_late = m_goal.days && option.days() > m_goal.days;
    return {is_late ? token_s : 0, p.is_close ? 1.0 : 0.0,
            objective == Objective::cost ? token_s * gpus * option.bill().usd.value_or(1e9)
            : objective == Objective::energy
                ? p.joules_per_token.value_or(HUGE_VAL) +
                      cluster.site.host_w.value_or(0) * gpus / p.tokens_per_s
            : objective == Objective::gpus || m_goal.days ? gpus
                                                          : 0,
            token_s, fullness_of(option)};
  }

  Costs& m_costs;
  const workload::Workload& m_workload;
  const Framework& m_framework;
  TrainingGoal m_asked, m_goal;
  std::vector<TrainingOption> m_options;
  std::optional<TrainingOption> m_closest;
  std::string m_refusal;
};

/// Past one node, GPUs are counted in nodes.
TrainingSearch fewest_in_time(Costs& costs, const workload::Workload& workload,
                              const Training& like, const TrainingGoal& goal) {
  const double days = goal.days.value(), most = real(goal.layout.gpus.value_or(kMostTrainingGpus));
  const double node = std::min(8.0, real(like.cluster.fabric->gpus_per_node()));
  const auto rounded = [&](double gpus) {
    return std::min(most, gpus <= node ? std::ceil(gpus) : padded(gpus, node));
  };
  const auto on = [&](double gpus) {
    TrainingSearch search(costs, workload, like, goal);
    search.try_layouts(like, whole(gpus));
    return search;
  };
  // No fewer could do it even at the peak rate.
  const double peak_per_day = like.device().peak_tflops(like.dtype).value_or(1) * 1e12 * 86400;
  double late =
      std::floor(4 * workload.forward_macs() * like.tokens.value() / (peak_per_day * days));
  double gpus = rounded(2 * late + 1);
  for (const double hopeless = std::min(most, 64 * std::max(late, 8.0));;
       gpus = rounded(2 * gpus)) {
    TrainingSearch search = on(gpus);
    if (search.least_days().value_or(HUGE_VAL) <= days) break;
    if (gpus >= hopeless) return search;
    late = gpus;
  }
  while (rounded(late + 1) < gpus) {
    const double middle = std::max(rounded(late + 1), rounded((late + gpus) / 2 - node));
    (on(middle).least_days().value_or(HUGE_VAL) <= days ? gpus : late) = middle;
  }
  return on(gpus);
}

}  // namespace

std::vector<TrainingOption> ranked_layouts(Costs& costs, const workload::Workload& workload,
                                           const Training& like, std::span<const Cluster> clusters,
                                           const TrainingGoal& goal) {
  const double group = real(goal.layout.tensor.value_or(1)) *
                       real(goal.layout.pipeline.value_or(1)) *
                       real(goal.layout.context.value_or(1));
  const std::int64_t most =
      goal.layout.gpus.value_or(whole(is_laid_out(goal) ? group : padded(kUsualGpus, group)));
  if (most > kMostTrainingGpus)
    throw InputError(fmt::format("a plan may have up to {} GPUs", kMostTrainingGpus));
  TrainingSearch search(costs, workload, like, goal);
  for (const Cluster& cluster : clusters) {
    Training placed = like;
    placed.cluster = cluster;
    if (goal.days) {
      search.take(fewest_in_time(costs, workload, placed, goal));
      continue;
    }
    search.try_layouts(placed, most);
    for (std::int64_t gpus = 1;
         gpus < most && !is_laid_out(goal) && goal.objective != Objective::time; gpus *= 2)
      search.try_layouts(placed, gpus);
  }
  return search.ranked();
}

}  // namespace gemmcast
