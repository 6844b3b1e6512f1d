// The smallest changes that make a job fit.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "gemmcast/error.hpp"
#include "program/framework.hpp"
#include "program/placement.hpp"
#include "training.hpp"

namespace gemmcast {
namespace {

struct Asked {
  Training like;
  TrainingGoal goal;
  bool is_quantised = false;
};

struct Change {
  std::string flags;
  /// Changes of one setting exclude one another.
  std::string_view setting;
  void (*apply)(Asked&);
};

/// Those that the job lacks. What a search would have tried is no change.
std::vector<Change> changes_of(const workload::Workload& workload, const Training& t,
                               const TrainingGoal& goal) {
  std::vector<Change> changes;
  const auto add = [&](bool is_lacking, const Change& change) {
    if (is_lacking) changes.push_back(change);
  };
  const bool has_copies = t.layout.gpus > t.layout.tensor * t.layout.pipeline;
  add(goal.micro_batch > 1, {"--micro-batch 1", "batch", [](Asked& a) { a.goal.micro_batch = 1; }});
  add((goal.recompute || is_laid_out(goal)) && t.recompute != Recompute::full,
      {"--recompute full", "recompute", [](Asked& a) { a.goal.recompute = Recompute::full; }});
  const bool may_shard = has_copies && (goal.layout.sharding || is_laid_out(goal));
  add(may_shard && t.layout.sharding < Sharding::optimizer && !t.lora_rank,
      {"--shard optimizer", "shard",
       [](Asked& a) { a.goal.layout.sharding = Sharding::optimizer; }});
  add(may_shard && t.layout.sharding < Sharding::full,
      {"--shard full", "shard", [](Asked& a) { a.goal.layout.sharding = Sharding::full; }});
  add(!fuses_loss(workload, t),
      {"--fused-loss 1", "loss", [](Asked& a) { a.like.fuses_loss = true; }});
  const bool has_moments = !t.lora_rank && optimizer_of(workload, t) != Optimizer::adafactor;
  add(!t.lora_rank && t.optimizer_dtype == Dtype::fp32,
      {"--optimizer-dtype bf16", "type", [](Asked& a) { a.like.optimizer_dtype = Dtype::bf16; }});
  add(has_moments && t.optimizer != Optimizer::adam_8bit,
      {"--optimizer adam-8bit", "state",
       [](Asked& a) { a.like.optimizer = Optimizer::adam_8bit; }});
  add(has_moments, {"--optimizer adafactor", "state",
                    [](Asked& a) { a.like.optimizer = Optimizer::adafactor; }});
  add(!t.lora_rank && t.offload == Offload::none,
      {"--offload optimizer", "state", [](Asked& a) { a.like.offload = Offload::optimizer; }});
  add(t.offload != Offload::weights,
      {"--offload weights", "state", [](Asked& a) { a.like.offload = Offload::weights; }});
  add(!t.lora_rank, {"--lora-rank 16", "state", [](Asked& a) { a.like.lora_rank = 16; }});
  const bool is_wide = std::ranges::none_of(workload.operations, [](const auto& one) {
    return one.weights > Weights::int8 || one.weights == Weights::fp4;
  });
  add(is_wide,
      {t.lora_rank ? "--weights int4" : "--lora-rank 16 --weights int4", "state", [](Asked& a) {
         a.like.lora_rank = a.like.lora_rank.value_or(16);
         a.is_quantised = true;
       }});
  return changes;
}

class RemedySearch {
 public:
  RemedySearch(Costs& costs, const workload::Workload& workload)
      : m_costs(costs), m_workload(workload) {}

  bool try_remedy(std::string flags, const Asked& asked) {
    try {
      TrainingOption best = ranked_layouts(m_costs, asked.is_quantised ? m_quantised : m_workload,
                                           asked.like, {&asked.like.cluster, 1}, asked.goal)
                                .front();
      if (!best.prediction.fits) return false;
      remedies.push_back({std::move(flags), std::move(best)});
      return true;
    } catch (const InputError&) {
      return false;
    }
  }

  /// Sets of more and more changes, but none that holds a set that fits.
  void try_changes(const std::vector<Change>& changes, const Asked& base) {
    constexpr int kMostChanges = 4, kUsualChanges = 2;
    std::vector<unsigned> fitting;
    for (int size = 1; size <= (fitting.empty() ? kMostChanges : kUsualChanges); ++size) {
      for (unsigned set = 1; set < 1U << changes.size(); ++set) {
        if (std::popcount(set) != size ||
            std::ranges::any_of(fitting, [&](unsigned part) { return (set & part) == part; }))
          continue;
        Asked asked = base;
        std::vector<std::string_view> flags, settings;
        for (std::size_t at = 0; at < changes.size(); ++at) {
          if ((set >> at & 1U) == 0) continue;
          changes[at].apply(asked);
          flags.push_back(changes[at].flags);
          if (std::ranges::count(settings, changes[at].setting) == 0)
            settings.push_back(changes[at].setting);
        }
        if (settings.size() == flags.size() &&
            try_remedy(fmt::format("{}", fmt::join(flags, " ")), asked))
          fitting.push_back(set);
      }
    }
  }

  std::vector<Remedy> remedies;

 private:
  Costs& m_costs;
  const workload::Workload& m_workload;
  workload::Workload m_quantised = with_weights(m_workload, Weights::int4);
};

}  // namespace

std::vector<Remedy> remedies_of(Costs& costs, const workload::Workload& workload,
                                const Training& closest, const TrainingGoal& goal) {
  Asked base{closest, goal};
  base.goal.days.reset();
  base.goal.objective = Objective::time;
  const std::int64_t gpus = goal.layout.gpus.value_or(closest.layout.gpus);
  base.goal.layout.gpus = gpus;
  RemedySearch search(costs, workload);
  search.try_changes(changes_of(workload, closest, goal), base);
  for (std::int64_t more = 2 * gpus; more <= std::min(1024 * gpus, kMostTrainingGpus); more *= 2) {
    base.goal.layout.gpus = more;
    if (search.try_remedy(fmt::format("--gpus {}", more), base)) break;
  }
  std::ranges::stable_sort(search.remedies, {}, [](const Remedy& one) {
    return one.option.gpu_hours_per_million_tokens();
  });
  return std::move(search.remedies);
}

}  // namespace gemmcast
