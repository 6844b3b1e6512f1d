#include <fmt/format.h>

#include <algorithm>

#include "gemmcast/error.hpp"
#include "training.hpp"

namespace gemmcast::system {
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
  TrainingSearch(PlanCosts& costs, const workload::Workload& workload, TrainingGoal goal,
                 const FrameworkConstants& constants)
      : m_costs(costs), m_workload(workload), m_goal(goal), m_constants(constants) {
    if (!goal.tensor || !goal.pipeline) return;
    m_goal.sharding = goal.sharding.value_or(Sharding::none);
    m_goal.recompute = goal.recompute.value_or(Recompute::none);
    m_goal.micro_batch = goal.micro_batch.value_or(1);
    m_goal.virtual_stages = goal.virtual_stages.value_or(1);
  }

  /// On exactly its GPUs.
  void try_layouts(Training t) {
    constexpr std::int64_t kMostWays = 64, kShortestPart = 2048;
    const std::int64_t node = std::min<std::int64_t>(t.machine.topology->gpus_per_node(), 8);
    for (const std::int64_t tensor : choices(m_goal.tensor, std::min(t.gpus, node), t.gpus)) {
      for (const std::int64_t pipeline :
           choices(m_goal.pipeline, std::min({t.gpus / tensor, m_workload.layers, kMostWays}),
                   t.gpus)) {
        for (const std::int64_t context : choices(
                 m_goal.context,
                 std::min({t.gpus / tensor / pipeline, t.sequence / kShortestPart, kMostWays}))) {
          for (const std::int64_t expert :
               choices(m_goal.expert,
                       has_experts(m_workload) ? std::min(t.gpus / pipeline, kMostWays) : 1)) {
            std::tie(t.tensor, t.pipeline, t.context, t.expert) =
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
      for (const std::int64_t virtual_stages : choices(
               m_goal.virtual_stages,
               t.pipeline > 1 ? std::min<std::int64_t>(m_workload.layers / t.pipeline, 8) : 1)) {
        for (const Sharding sharding : all_unless(m_goal.sharding, Sharding::full)) {
          // Frameworks do not run a pipeline over sharded gradients, and one copy has nothing to
          // shard.
          if (!m_goal.sharding && sharding > Sharding::none &&
              (t.gpus == t.tensor * t.pipeline ||
               (sharding > Sharding::optimizer && t.pipeline > 1)))
            continue;
          std::tie(t.micro_batch, t.virtual_stages, t.sharding) =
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
        const TrainingOption option{t, TrainingPlan(m_costs, m_workload, t).predict(m_constants)};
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
    return option.prediction.memory.total_bytes() / option.training.machine.device->usable_bytes();
  }

  [[nodiscard]] std::array<double, 4> order_of(const TrainingOption& option) const {
    const TrainingPrediction& p = option.prediction;
    const Machine& machine = option.training.machine;
    const double gpus = real(option.training.gpus);
    // A layout that may not fit has to be clearly better.
    const double token_s = (p.is_close ? 1.02 : 1) / p.tokens_per_s;
    const Objective objective = m_goal.objective;
    const bool is_late = m_goal.days && option.days() > m_goal.days;
    return {is_late ? token_s : 0,
            objective == Objective::cost ? token_s * gpus * machine.usd_per_gpu_hour.value_or(1e9)
            : objective == Objective::energy              ? p.joules_per_token.value_or(HUGE_VAL)
            : objective == Objective::gpus || m_goal.days ? gpus
                                                          : 0,
            token_s, fullness_of(option)};
  }

  PlanCosts& m_costs;
  const workload::Workload& m_workload;
  TrainingGoal m_goal;
  const FrameworkConstants& m_constants;
  std::vector<TrainingOption> m_options;
  std::optional<TrainingOption> m_closest;
  std::string m_refusal;
};

/// With no batch given, each GPU gets a few sequences, so that any split has work.
Training on_gpus(Training like, const TrainingGoal& goal, std::int64_t gpus) {
  like.gpus = gpus;
  like.global_batch =
      goal.global_batch.value_or(gpus * goal.micro_batch.value_or(1) *
                                 (goal.tensor && goal.pipeline && goal.micro_batch ? 1 : 8));
  return like;
}

void try_counts(TrainingSearch& search, const workload::Workload& workload, const Training& like,
                const TrainingGoal& goal) {
  const double group = real(goal.tensor.value_or(1)) * real(goal.pipeline.value_or(1)) *
                       real(goal.context.value_or(1));
  const bool is_laid_out = goal.tensor && goal.pipeline;
  const std::int64_t most = goal.most_gpus.value_or(
      goal.days ? kMostGpus : whole(is_laid_out ? group : padded(kUsualGpus, group)));
  if (most > kMostGpus) throw InputError(fmt::format("a plan may have up to {} GPUs", kMostGpus));
  if (goal.days) {
    // No fewer could do it even at the peak rate.
    const double peak_per_day =
        like.machine.device->peak_tflops(like.dtype).value_or(1) * 1e12 * 86400;
    const double fewest =
        4 * workload.forward_macs() * like.tokens.value() / (peak_per_day * *goal.days);
    for (std::int64_t gpus = 1; gpus < most && real(gpus) < 64 * std::max(fewest, 8.0);
         gpus = next_count(gpus)) {
      if (real(gpus) >= fewest) search.try_layouts(on_gpus(like, goal, gpus));
      if (search.is_in_time()) return;
    }
    if (goal.most_gpus || fewest > real(most)) search.try_layouts(on_gpus(like, goal, most));
    return;
  }
  search.try_layouts(on_gpus(like, goal, most));
  for (std::int64_t gpus = 1; gpus < most && !is_laid_out; gpus *= 2) {
    if (goal.objective != Objective::time || (!search.has_fit() && 2 * gpus >= most))
      search.try_layouts(on_gpus(like, goal, gpus));
  }
}

std::vector<TrainingOption> ranked_on(PlanCosts& costs, const workload::Workload& workload,
                                      Training like, std::span<const Machine> machines,
                                      const TrainingGoal& goal,
                                      const FrameworkConstants& constants) {
  TrainingSearch search(costs, workload, goal, constants);
  for (const Machine& machine : machines) {
    like.machine = machine;
    try_counts(search, workload, like, goal);
  }
  return search.ranked();
}

/// Each is one change that makes some layout fit.
std::vector<std::string> changes_that_fit(PlanCosts& costs, const workload::Workload& workload,
                                          const Training& closest, const TrainingGoal& goal,
                                          const FrameworkConstants& constants) {
  std::vector<std::string> advice;
  const auto helps = [&](const std::string& change, const workload::Workload& model,
                         const Training& like, TrainingGoal other) {
    other.days.reset();
    other.objective = Objective::time;
    other.most_gpus = like.gpus;
    try {
      const TrainingPrediction found =
          ranked_on(costs, model, like, {&like.machine, 1}, other, constants).front().prediction;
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
           {"--shard optimizer", [](TrainingGoal& g) { g.sharding = Sharding::optimizer; }},
           {"--shard full", [](TrainingGoal& g) { g.sharding = Sharding::full; }},
           {"--recompute full", [](TrainingGoal& g) { g.recompute = Recompute::full; }}}) {
    TrainingGoal alone = goal;
    ease(alone);
    ease(eased);
    helps(change, workload, closest, alone);
  }
  if (advice.empty())
    helps("--shard full --recompute full --micro-batch 1", workload, closest, eased);
  Training more = closest;
  for (more.gpus *= 2; more.gpus <= std::min(1024 * closest.gpus, kMostGpus) &&
                       !helps(fmt::format("--gpus {}", more.gpus), workload, more, goal);)
    more.gpus *= 2;
  Training adapted = closest;
  adapted.lora_rank = closest.lora_rank.value_or(16);
  if (closest.lora_rank || !helps("--lora-rank 16", workload, adapted, goal))
    helps(fmt::format("--lora-rank {} --weights int4", *adapted.lora_rank),
          with_weights(workload, Weights::int4), adapted, goal);
  return advice;
}

void add_limits(PlanCosts& costs, const workload::Workload& workload, const TrainingGoal& goal,
                const FrameworkConstants& constants, TrainingChoice& choice) {
  const TrainingOption& best = choice.options.front();
  Training held = best.training;
  const Device& device = *held.machine.device;
  double least_j = best.prediction.joules_per_token.value_or(0);
  for (int percent = 95; percent >= 40 && least_j > 0 && !device.is_cpu(); percent -= 5) {
    held.machine.power_limit_w =
        std::round(best.training.machine.power_limit_w.value_or(device.tdp_w) * percent / 100);
    if (held.machine.power_limit_w < device.min_power_limit_w) break;
    const TrainingPrediction& p =
        choice.limits
            .emplace_back(
                TrainingOption{held, TrainingPlan(costs, workload, held).predict(constants)})
            .prediction;
    if (best.prediction.tokens_per_s / p.tokens_per_s > 1 + goal.most_slowdown_pct / 100 ||
        !(p.joules_per_token < least_j))
      continue;
    least_j = p.joules_per_token.value();
    choice.best_limit = choice.limits.size() - 1;
  }
}

}  // namespace

std::optional<double> TrainingOption::days() const {
  return training.tokens ? std::optional(*training.tokens / prediction.tokens_per_s / 86400)
                         : std::nullopt;
}

Training layout_of(Training like, const TrainingGoal& goal) {
  like.tensor = goal.tensor.value_or(1);
  like.pipeline = goal.pipeline.value_or(1);
  like.context = goal.context.value_or(1);
  like.expert = goal.expert.value_or(1);
  like.virtual_stages = goal.virtual_stages.value_or(1);
  like.micro_batch = goal.micro_batch.value_or(1);
  like.sharding = goal.sharding.value_or(Sharding::none);
  like.recompute = goal.recompute.value_or(Recompute::none);
  const double group = real(like.tensor) * real(like.pipeline) * real(like.context);
  like.gpus = goal.most_gpus.value_or(whole(group));
  like.global_batch =
      goal.global_batch.value_or(whole(real(like.gpus) / group * real(like.micro_batch)));
  return like;
}

TrainingChoice search_training(PlanCosts& costs, const workload::Workload& workload,
                               const Training& like, std::span<const Machine> machines,
                               const TrainingGoal& goal, const FrameworkConstants& constants) {
  if (goal.days && !like.tokens) throw InputError("--days needs --tokens");
  TrainingChoice choice{ranked_on(costs, workload, like, machines, goal, constants)};
  const TrainingOption& best = choice.options.front();
  if (!best.prediction.fits) {
    choice.advice = changes_that_fit(costs, workload, best.training, goal, constants);
    return choice;
  }
  if (goal.days && best.days() > goal.days)
    choice.advice.push_back(
        fmt::format("the quickest takes {:.3g} days: allow more GPUs, or a larger --global-batch",
                    *best.days()));
  add_limits(costs, workload, goal, constants, choice);
  return choice;
}

std::vector<TrainingOption> scaling_of(PlanCosts& costs, const workload::Workload& workload,
                                       const Training& best, const FrameworkConstants& constants) {
  std::vector<TrainingOption> curve;
  for (std::int64_t part = 1; part <= 32 && best.gpus % part == 0; part *= 2) {
    TrainingSearch search(costs, workload, {}, constants);
    Training fewer = best;
    fewer.gpus /= part;
    search.try_layouts(fewer);
    if (search.has_fit()) curve.insert(curve.begin(), search.ranked().front());
  }
  return curve;
}

}  // namespace gemmcast::system
