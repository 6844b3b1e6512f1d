#include <fmt/format.h>

#include <algorithm>

#include "gemmcast/error.hpp"
#include "power/advice.hpp"
#include "store/built_in.hpp"
#include "training.hpp"

namespace gemmcast {
namespace {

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
  TrainingChoice choice{ranked_layouts(costs, workload, like, clusters, goal)};
  const TrainingOption& best = choice.options.front();
  if (!best.prediction.fits) {
    choice.remedies = remedies_of(costs, workload, best.training, goal);
    for (const auto& [flags, option] : choice.remedies) {
      const TrainingPrediction& p = option.prediction;
      choice.advice.push_back(fmt::format("{} would fit, {}in {:.1f} GiB, at {:.0f} tokens/s",
                                          flags, p.is_close ? "barely, " : "",
                                          p.memory.total_bytes() * 0x1p-30, p.tokens_per_s));
    }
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
    const TrainingGoal goal{.layout = {.gpus = best.layout.gpus / part},
                            .global_batch = best.global_batch};
    const TrainingOption quickest =
        ranked_layouts(costs, workload, best, {&best.cluster, 1}, goal).front();
    if (quickest.prediction.fits) curve.insert(curve.begin(), quickest);
  }
  return curve;
}

}  // namespace gemmcast
