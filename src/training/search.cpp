#include <fmt/format.h>

#include <algorithm>

#include "gemmcast/error.hpp"
#include "power/advice.hpp"
#include "program/placement.hpp"
#include "store/built_in.hpp"
#include "training.hpp"

namespace gemmcast {
namespace {

constexpr std::int64_t kUsualGpus = 8, kMostGpus = 1 << 20;

/// 1, 2, 4, 8, 16, 24, 32, 48 and so on.
std::int64_t next_count(std::int64_t gpus) {
  if (gpus < 16) return 2 * gpus;
  return (gpus & (gpus - 1)) == 0 ? gpus / 2 * 3 : gpus / 3 * 4;
}

template <typename Enum>
std::vector<Enum> all_unless(std::optional<Enum> given, Enum last) {
  if (given) return {*given};
  std::vector<Enum> all;
  for (int value = 0; value <= static_cast<int>(last); ++value)
    all.push_back(static_cast<Enum>(value));
  return all;
}

class TrainingSearch {
 public:
  TrainingSearch(Costs& costs, const workload::Workload& workload, TrainingGoal goal)
      : m_costs(costs), m_workload(workload), m_goal(goal) {
    if (!goal.layout.tensor || !goal.layout.pipeline) return;
    m_goal.layout.sharding = goal.layout.sharding.value_or(Sharding::none);
    m_goal.recompute = goal.recompute.value_or(Recompute::none);
    m_goal.micro_batch = goal.micro_batch.value_or(1);
    m_goal.layout.virtual_stages = goal.layout.virtual_stages.value_or(1);
  }

  /// On exactly its GPUs.
  void try_layouts(Training t) {
    constexpr std::int64_t kMostWays = 64, kShortestPart = 2048;
    const std::int64_t node = std::min<std::int64_t>(t.cluster.fabric->gpus_per_node(), 8);
    for (const std::int64_t tensor :
         choices(m_goal.layout.tensor, std::min(t.layout.gpus, node), t.layout.gpus)) {
      for (const std::int64_t pipeline : choices(
               m_goal.layout.pipeline,
               std::min({t.layout.gpus / tensor, m_workload.layers, kMostWays}), t.layout.gpus)) {
        for (const std::int64_t context :
             choices(m_goal.layout.context, std::min({t.layout.gpus / tensor / pipeline,
                                                      t.sequence / kShortestPart, kMostWays}))) {
          for (const std::int64_t expert : choices(
                   m_goal.layout.expert,
                   has_experts(m_workload) ? std::min(t.layout.gpus / pipeline, kMostWays) : 1)) {
            std::tie(t.layout.tensor, t.layout.pipeline, t.layout.context, t.layout.expert) =
                std::tie(tensor, pipeline, context, expert);
            try_recipes(t);
          }
        }
      }
    }
  }

  [[nodiscard]] bool has_fit() const { return !m_options.empty(); }
  [[nodiscard]] bool is_in_time() const {
    return std::ranges::any_of(
        m_options, [&](const TrainingOption& one) { return one.days() <= m_goal.days; });
  }

  /// Best first; or else the one that needs least memory.
  std::vector<TrainingOption> ranked() {
    if (m_options.empty() && !m_closest) throw InputError(m_refusal);
    if (m_options.empty()) return {*m_closest};
    std::ranges::stable_sort(m_options, {},
                             [&](const TrainingOption& one) { return order_of(one); });
    return m_options;
  }

 private:
  /// Of each split, the best recipe alone is kept.
  void try_recipes(Training t) {
    std::optional<TrainingOption> best;
    for (const std::int64_t micro_batch :
         choices(m_goal.micro_batch, std::clamp<std::int64_t>(32768 / t.sequence, 1, 64))) {
      for (const std::int64_t virtual_stages :
           choices(m_goal.layout.virtual_stages,
                   t.layout.pipeline > 1
                       ? std::min<std::int64_t>(m_workload.layers / t.layout.pipeline, 8)
                       : 1)) {
        for (const Sharding sharding : all_unless(m_goal.layout.sharding, Sharding::full)) {
          // Frameworks do not run a pipeline over sharded gradients, and one replica has nothing to
          // shard.
          if (!m_goal.layout.sharding && sharding > Sharding::none &&
              (t.layout.gpus == t.layout.tensor * t.layout.pipeline ||
               (sharding > Sharding::optimizer && t.layout.pipeline > 1)))
            continue;
          std::tie(t.micro_batch, t.layout.virtual_stages, t.layout.sharding) =
              std::tie(micro_batch, virtual_stages, sharding);
          try_recomputing(t, best);
        }
      }
    }
    if (best) m_options.push_back(*best);
  }

  /// Only as much as it takes to fit with room to spare.
  void try_recomputing(Training t, std::optional<TrainingOption>& best) {
    for (const Recompute recompute : all_unless(m_goal.recompute, Recompute::full)) {
      t.recompute = recompute;
      try {
        const TrainingOption option{t, predict_training(m_costs, m_workload, t)};
        if (!m_closest || fullness_of(option) < fullness_of(*m_closest)) m_closest = option;
        if (option.prediction.fits && (!best || order_of(option) < order_of(*best))) best = option;
        if (option.prediction.fits && !option.prediction.is_close) return;
      } catch (const InputError& error) {
        if (m_refusal.empty()) m_refusal = error.what();
        return;
      }
    }
  }

  static double fullness_of(const TrainingOption& option) {
    return option.prediction.memory.total_bytes() / option.training.cluster.device->usable_bytes();
  }

  [[nodiscard]] std::array<double, 4> order_of(const TrainingOption& option) const {
    const TrainingPrediction& p = option.prediction;
    const Cluster& cluster = option.training.cluster;
    const double gpus = real(option.training.layout.gpus);
    // A layout that may not fit has to be clearly better.
    const double token_s = (p.is_close ? 1.02 : 1) / p.tokens_per_s;
    const Objective objective = m_goal.objective;
    const bool is_late = m_goal.days && option.days() > m_goal.days;
    return {is_late ? token_s : 0,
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
  TrainingGoal m_goal;
  std::vector<TrainingOption> m_options;
  std::optional<TrainingOption> m_closest;
  std::string m_refusal;
};

/// With no batch given, each GPU gets a few sequences, so that any split has work.
Training on_gpus(Training like, const TrainingGoal& goal, std::int64_t gpus) {
  like.layout.gpus = gpus;
  like.layout.is_sequence_parallel = goal.layout.is_sequence_parallel;
  like.global_batch = goal.global_batch.value_or(
      gpus * goal.micro_batch.value_or(1) *
      (goal.layout.tensor && goal.layout.pipeline && goal.micro_batch ? 1 : 8));
  return like;
}

void try_counts(TrainingSearch& search, const workload::Workload& workload, const Training& like,
                const TrainingGoal& goal) {
  const double group = real(goal.layout.tensor.value_or(1)) *
                       real(goal.layout.pipeline.value_or(1)) *
                       real(goal.layout.context.value_or(1));
  const bool is_laid_out = goal.layout.tensor && goal.layout.pipeline;
  const std::int64_t most = goal.layout.gpus.value_or(
      goal.days ? kMostGpus : whole(is_laid_out ? group : padded(kUsualGpus, group)));
  if (most > kMostGpus) throw InputError(fmt::format("a plan may have up to {} GPUs", kMostGpus));
  if (goal.days) {
    // No fewer could do it even at the peak rate.
    const double peak_per_day =
        like.cluster.device->peak_tflops(like.dtype).value_or(1) * 1e12 * 86400;
    const double fewest =
        4 * workload.forward_macs() * like.tokens.value() / (peak_per_day * *goal.days);
    for (std::int64_t gpus = 1; gpus < most && real(gpus) < 64 * std::max(fewest, 8.0);
         gpus = next_count(gpus)) {
      if (real(gpus) >= fewest) search.try_layouts(on_gpus(like, goal, gpus));
      if (search.is_in_time()) return;
    }
    if (goal.layout.gpus || fewest > real(most)) search.try_layouts(on_gpus(like, goal, most));
    return;
  }
  search.try_layouts(on_gpus(like, goal, most));
  for (std::int64_t gpus = 1; gpus < most && !is_laid_out; gpus *= 2) {
    if (goal.objective != Objective::time || (!search.has_fit() && 2 * gpus >= most))
      search.try_layouts(on_gpus(like, goal, gpus));
  }
}

std::vector<TrainingOption> ranked_on(Costs& costs, const workload::Workload& workload,
                                      Training like, std::span<const Cluster> clusters,
                                      const TrainingGoal& goal) {
  TrainingSearch search(costs, workload, goal);
  for (const Cluster& cluster : clusters) {
    like.cluster = cluster;
    try_counts(search, workload, like, goal);
  }
  return search.ranked();
}

/// Each is one change that makes some layout fit.
std::vector<std::string> changes_that_fit(Costs& costs, const workload::Workload& workload,
                                          const Training& closest, const TrainingGoal& goal) {
  std::vector<std::string> advice;
  const auto helps = [&](const std::string& change, const workload::Workload& model,
                         const Training& like, TrainingGoal other) {
    other.days.reset();
    other.objective = Objective::time;
    other.layout.gpus = like.layout.gpus;
    try {
      const TrainingPrediction found =
          ranked_on(costs, model, like, {&like.cluster, 1}, other).front().prediction;
      if (found.fits)
        advice.push_back(fmt::format("{} would fit, in {:.1f} GiB", change,
                                     found.memory.total_bytes() * 0x1p-30));
      return found.fits;
    } catch (const InputError&) {
      return false;
    }
  };
  TrainingGoal eased = goal;
  for (const auto& [change, ease] :
       std::initializer_list<std::pair<std::string, void (*)(TrainingGoal&)>>{
           {"--micro-batch 1", [](TrainingGoal& g) { g.micro_batch = 1; }},
           {"--shard optimizer", [](TrainingGoal& g) { g.layout.sharding = Sharding::optimizer; }},
           {"--shard full", [](TrainingGoal& g) { g.layout.sharding = Sharding::full; }},
           {"--recompute full", [](TrainingGoal& g) { g.recompute = Recompute::full; }}}) {
    TrainingGoal alone = goal;
    ease(alone);
    ease(eased);
    helps(change, workload, closest, alone);
  }
  if (advice.empty())
    helps("--shard full --recompute full --micro-batch 1", workload, closest, eased);
  Training more = closest;
  for (more.layout.gpus *= 2;
       more.layout.gpus <= std::min(1024 * closest.layout.gpus, kMostGpus) &&
       !helps(fmt::format("--gpus {}", more.layout.gpus), workload, more, goal);)
    more.layout.gpus *= 2;
  Training adapted = closest;
  adapted.lora_rank = closest.lora_rank.value_or(16);
  if (closest.lora_rank || !helps("--lora-rank 16", workload, adapted, goal))
    helps(fmt::format("--lora-rank {} --weights int4", *adapted.lora_rank),
          with_weights(workload, Weights::int4), adapted, goal);
  return advice;
}

std::vector<Limited<TrainingOption>> limits_of(Costs& costs, const workload::Workload& workload,
                                               Training training, const TrainingGoal& goal) {
  return power::sweep_limits<TrainingOption>(
      training.cluster, {built_in_saving_error(), goal.most_slowdown_pct},
      [&](const Cluster& cluster) {
        training.cluster = cluster;
        return TrainingOption{training, predict_training(costs, workload, training)};
      },
      [&](const TrainingOption& one) {
        return power::Outcome{.gpu_time = one.gpu_hours_per_million_tokens(),
                              .gpu_power_w = one.prediction.gpu_power.value().mean_w,
                              .meets_goal = !goal.days || one.days() <= goal.days};
      });
}

}  // namespace

TrainingChoice search_training(Costs& costs, const workload::Workload& workload,
                               const Training& like, std::span<const Cluster> clusters,
                               const TrainingGoal& goal) {
  if (goal.days && !like.tokens) throw InputError("--days needs --tokens");
  TrainingChoice choice{ranked_on(costs, workload, like, clusters, goal)};
  const TrainingOption& best = choice.options.front();
  if (!best.prediction.fits) {
    choice.advice = changes_that_fit(costs, workload, best.training, goal);
    return choice;
  }
  if (goal.days && best.days() > goal.days)
    choice.advice.push_back(
        fmt::format("the quickest takes {:.3g} days: allow more GPUs, or a larger --global-batch",
                    *best.days()));
  choice.limits = limits_of(costs, workload, best.training, goal);
  return choice;
}

std::vector<TrainingOption> scaling_of(Costs& costs, const workload::Workload& workload,
                                       const Training& best) {
  std::vector<TrainingOption> curve;
  for (std::int64_t part = 1; part <= 32 && best.layout.gpus % part == 0; part *= 2) {
    TrainingSearch search(costs, workload, {});
    Training fewer = best;
    fewer.layout.gpus /= part;
    search.try_layouts(fewer);
    if (search.has_fit()) curve.insert(curve.begin(), search.ranked().front());
  }
  return curve;
}

}  // namespace gemmcast
