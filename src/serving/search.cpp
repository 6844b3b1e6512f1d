#include <fmt/format.h>

#include <algorithm>

#include "gemmcast/error.hpp"
#include "power/advice.hpp"
#include "power/bill.hpp"
#include "program/placement.hpp"
#include "serving.hpp"
#include "store/built_in.hpp"

namespace gemmcast {
namespace {

class ServingSearch {
 public:
  ServingSearch(Costs& costs, const workload::Workload& workload, const ServingGoal& goal)
      : m_costs(costs), m_workload(workload), m_goal(goal) {}

  void try_splits(const Serving& serving) {
    constexpr std::int64_t kMostStages = 8, kMostGroups = 64;
    const LayoutChoice& given = m_goal.layout;
    const std::int64_t most = given.gpus.value_or(usual_most_gpus(serving));
    const std::int64_t expert = given.expert.value_or(1);
    const bool is_sparse = has_experts(m_workload);
    m_has_concurrency = serving.concurrency.has_value();
    m_refusal.clear();
    const std::size_t earlier_options = m_options.size();
    for (const std::int64_t tensor : choices(
             given.tensor,
             std::min({most, serving.cluster.fabric->gpus_per_node(), std::int64_t{16}}), most)) {
      for (const std::int64_t pipeline :
           choices(given.pipeline, std::min(most / tensor, kMostStages), most)) {
        for (const std::int64_t groups : choices(
                 given.attention_data,
                 is_sparse ? std::min(most / tensor / pipeline, std::max(kMostGroups, expert)) : 1,
                 expert)) {
          // Every engine can divide the experts over all of a stage's GPUs, or over none.
          LayoutChoice split{{}, tensor, pipeline, {}, given.expert, groups};
          try_split(serving, split, most);
          if (!is_sparse || given.expert || real(tensor) * real(groups) == 1) continue;
          split.expert = whole(real(tensor) * real(groups));
          try_split(serving, split, most);
        }
      }
    }
    if (m_options.size() == earlier_options && std::ranges::count(m_refusals, m_refusal) == 0)
      m_refusals.push_back(m_refusal);
  }

  /// Each of the best, at the limit that saves most.
  void try_lower_limits(const Serving& like) {
    constexpr std::size_t kTried = 4;
    rank();
    std::vector<ServingOption> best = m_options;
    best.resize(std::min(kTried, best.size()));
    for (const ServingOption& option : best) {
      for (const auto& [limited, tradeoff] : limits_of(option.serving, like)) {
        const bool is_chosen =
            m_goal.most_slowdown_pct ? tradeoff.is_best : tradeoff.is_least_energy;
        if (is_chosen && tradeoff.energy_ratio < 1) m_options.push_back(limited);
      }
    }
    m_has_added_limits = true;
  }

  ServingChoice finish(const Serving& like) && {
    constexpr std::size_t kClosest = 3;
    if (m_options.empty()) throw InputError(m_refusals.front());
    rank();
    if (m_options.front().binds.empty())
      std::erase_if(m_options, [](const ServingOption& one) { return !one.binds.empty(); });
    if (!m_options.front().binds.empty()) m_options.resize(std::min(m_options.size(), kClosest));
    std::ranges::stable_sort(m_points, {}, [](const ServingOption& one) {
      return std::pair(std::string_view(one.serving.cluster.device->name), one.prediction.tpot_ms);
    });
    std::vector<ServingOption> front;
    for (const ServingOption& point : m_points) {
      if (front.empty() || front.back().serving.cluster.device != point.serving.cluster.device ||
          point.tokens_per_gpu_s() > 1.02 * front.back().tokens_per_gpu_s())
        front.push_back(point);
    }
    Serving first = m_options.front().serving;
    if (m_has_added_limits) first.cluster.power_limit_w.reset();
    auto limits = m_options.front().binds.empty() ? limits_of(first, like)
                                                  : std::vector<Limited<ServingOption>>();
    return {std::move(m_options), std::move(front), std::move(limits), std::move(m_refusals)};
  }

 private:
  /// The load is searched again at each.
  std::vector<Limited<ServingOption>> limits_of(Serving serving, const Serving& like) {
    std::tie(serving.concurrency, serving.rate_per_s) = std::tie(like.concurrency, like.rate_per_s);
    return power::sweep_limits<ServingOption>(
        serving.cluster, {built_in_saving_error(), m_goal.most_slowdown_pct},
        [&](const Cluster& cluster) { return best_load(placed_on(serving, cluster), false); },
        [](const ServingOption& one) {
          return power::Outcome{.gpu_time = one.gpu_hours_per_million_tokens(),
                                .gpu_power_w = one.prediction.gpu_power.value().mean_w,
                                .latency = one.prediction.tpot_ms,
                                .meets_goal = one.binds.empty()};
        });
  }

  /// A node, or enough that the weights leave a third of the memory.
  [[nodiscard]] std::int64_t usual_most_gpus(Serving serving) const {
    serving.layout = {};
    const double boards =
        memory_of(m_workload, serving).weights_bytes / serving.device().usable_bytes();
    const double given = real(m_goal.layout.as_given().gpus);
    return whole(std::min(0x1p24, std::max({8.0, given, real(m_goal.layout.expert.value_or(1)),
                                            std::exp2(std::ceil(std::log2(1.5 * boards)))})));
  }

  void try_split(Serving serving, const LayoutChoice& split, std::int64_t most_gpus) {
    serving.layout = split.as_given();
    try {
      if (serving.layout.gpus > most_gpus)
        throw InputError(
            fmt::format("that split needs more than the {} GPUs of --gpus", most_gpus));
      m_options.push_back(best_load(serving, true));
    } catch (const InputError& error) {
      const ParallelLayout& layout = serving.layout;
      if (m_refusal.empty() || m_goal.layout.expert == layout.gpus / layout.pipeline)
        m_refusal = error.what();
    }
  }

  /// How many times over the goal it is at worst, and in what.
  [[nodiscard]] std::pair<double, std::string> excess_of(const ServingOption& option) const {
    const ServingPrediction& p = option.prediction;
    const Device& device = *option.serving.cluster.device;
    const double tpot_excess = p.tpot_ms / m_goal.tpot_ms.value_or(HUGE_VAL);
    const double ttft_excess = p.ttft_ms / m_goal.ttft_ms.value_or(HUGE_VAL);
    if (!p.fits)
      return {1e9 * (1 + p.memory.total_bytes() / device.usable_bytes()), p.start.failure};
    if (!p.start.rejection.empty()) return {1e8, p.start.rejection};
    if (p.is_overloaded || option.total_gpus() > real(m_goal.layout.gpus.value_or(INT64_MAX)))
      return {1e6 + 1e6 / option.tokens_per_gpu_s(),
              fmt::format(
                  "throughput: {:g} GPUs serve {:.3g} requests a second", option.total_gpus(),
                  real(option.replicas) * p.output_tokens_per_s / option.serving.output_tokens)};
    if (std::max(tpot_excess, ttft_excess) <= 1) return {0, ""};
    if (tpot_excess >= ttft_excess)
      return {tpot_excess, fmt::format("time per output token: {:.3g} ms, most of it {}", p.tpot_ms,
                                       largest_part(p))};
    return {ttft_excess,
            fmt::format(
                "time to first token: {:.4g} ms, {}", p.ttft_ms,
                p.concurrency > p.batch ? "as requests wait for room in the batch" : "in prefill")};
  }

  static std::string_view largest_part(const ServingPrediction& p) {
    const StepTime& step = p.step;
    return std::max(std::initializer_list<std::pair<double, std::string_view>>{
                        {step.gemm_ms + step.experts_ms, "the weights' products"},
                        {step.attention_ms, "attention"},
                        {step.communication_ms, "communication"},
                        {step.host_ms + step.other_ms, "the host and small kernels"},
                        {p.tpot_ms - step.total_ms(), "other requests' prefill"}})
        .second;
  }

  ServingOption option_of(const Serving& serving, std::int64_t replicas = 1) {
    ServingOption option{serving, predict_serving(m_costs, m_workload, serving), replicas};
    option.binds = excess_of(option).second;
    return option;
  }

  /// The most concurrency that meets the goal; or else the least.
  ServingOption busiest(Serving serving, bool adds_to_front) {
    constexpr double kMostConcurrency = 16384;
    const auto at = [&](double concurrency) {
      serving.concurrency = concurrency;
      return option_of(serving);
    };
    ServingOption best = at(1);
    // Arrivals at random need room above their mean.
    const double room =
        std::min(best.prediction.cache_sequences, real(serving.max_batch.value_or(INT32_MAX)));
    const double most =
        std::min(kMostConcurrency, serving.rate_per_s ? std::floor(0.8 * room) : room);
    if (adds_to_front && best.prediction.fits) m_points.push_back(best);
    double failed = 0;
    for (double concurrency = 1; concurrency < most && (adds_to_front || failed == 0);) {
      concurrency = std::min(2 * concurrency, most);
      const ServingOption option = at(concurrency);
      if (adds_to_front) m_points.push_back(option);
      if (!option.binds.empty() && failed == 0) failed = concurrency;
      // A larger batch that gains next to nothing only slows each user.
      if (option.binds.empty() && failed == 0 &&
          option.tokens_per_gpu_s() > 1.01 * best.tokens_per_gpu_s())
        best = option;
    }
    for (int halving = 0;
         halving < 4 && best.binds.empty() && failed > best.prediction.concurrency + 1; ++halving) {
      const ServingOption option = at(std::floor((best.prediction.concurrency + failed) / 2));
      if (option.binds.empty())
        best = option;
      else
        failed = option.prediction.concurrency;
    }
    return best;
  }

  ServingOption best_load(Serving serving, bool adds_to_front) {
    if (serving.concurrency) {
      ServingOption option = option_of(serving);
      if (adds_to_front && option.prediction.fits) m_points.push_back(option);
      return option;
    }
    ServingOption full = busiest(serving, adds_to_front);
    if (!serving.rate_per_s || !full.prediction.fits || !full.prediction.start.rejection.empty())
      return full;
    const double rate_per_s = *serving.rate_per_s;
    const double needed =
        std::ceil(rate_per_s * serving.output_tokens / full.prediction.output_tokens_per_s);
    const double allowed =
        std::floor(real(m_goal.layout.gpus.value_or(INT32_MAX)) / full.replica_gpus());
    const std::int64_t replicas = whole(std::min(needed, allowed));
    serving.rate_per_s = rate_per_s / real(replicas);
    return option_of(serving, replicas);
  }

  [[nodiscard]] std::array<double, 4> order_of(const ServingOption& option) const {
    const Serving& serving = option.serving;
    const ServingPrediction& p = option.prediction;
    const double joules = p.joules_per_token.value_or(HUGE_VAL) +
                          serving.cluster.site.host_w.value_or(0) / option.tokens_per_gpu_s();
    const Objective objective = m_goal.objective;
    // Under a given load the GPUs are counted, and otherwise what each one yields.
    const bool counts_gpus =
        serving.rate_per_s || (objective == Objective::gpus && m_has_concurrency);
    return {excess_of(option).first,
            objective == Objective::time     ? p.tpot_ms
            : objective == Objective::energy ? joules
            : objective == Objective::cost   ? option.usd_per_million_tokens().value_or(HUGE_VAL)
                                             : 0,
            counts_gpus ? option.total_gpus() : 1 / option.tokens_per_gpu_s(),
            m_goal.tpot_ms ? joules : p.tpot_ms};
  }

  void rank() {
    std::ranges::stable_sort(m_options, {},
                             [&](const ServingOption& one) { return order_of(one); });
  }

  Costs& m_costs;
  const workload::Workload& m_workload;
  const ServingGoal& m_goal;
  bool m_has_concurrency = false, m_has_added_limits = false;
  std::vector<ServingOption> m_options, m_points;
  /// Why the cluster's first split is impossible, or one with a GPU for each share of the experts.
  std::string m_refusal;
  std::vector<std::string> m_refusals;
};

}  // namespace

double ServingOption::total_gpus() const {
  const double prefill_replicas =
      std::ceil(real(replicas) * prediction.prefill_gpus / real(serving.layout.tensor));
  return real(replicas * serving.layout.gpus) + prefill_replicas * real(serving.layout.tensor);
}

double ServingOption::gpu_hours_per_million_tokens() const {
  const double gpus = serving.rate_per_s ? total_gpus() / real(replicas) : replica_gpus();
  return 1e6 * gpus / (3600 * prediction.output_tokens_per_s);
}

Bill ServingOption::bill() const {
  return power::hourly_bill(serving.cluster, 1, power::mean_w_of(prediction.gpu_power));
}

std::optional<double> ServingOption::usd_per_million_tokens() const {
  const std::optional<double> usd = bill().usd;
  return usd ? std::optional(*usd * gpu_hours_per_million_tokens()) : std::nullopt;
}

ServingChoice search_serving(Costs& costs, const workload::Workload& workload, const Serving& like,
                             std::span<const Cluster> clusters, const ServingGoal& goal) {
  if (like.rate_per_s && like.concurrency) throw InputError("give either a concurrency or a rate");
  ServingSearch search(costs, workload, goal);
  for (const Cluster& cluster : clusters) search.try_splits(placed_on(like, cluster));
  if (goal.objective == Objective::energy && !clusters.front().power_limit_w)
    search.try_lower_limits(like);
  return std::move(search).finish(like);
}

}  // namespace gemmcast
