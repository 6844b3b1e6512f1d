#include <fmt/format.h>

#include <algorithm>

#include "bound.hpp"
#include "gemmcast/error.hpp"
#include "power/advice.hpp"
#include "power/bill.hpp"
#include "serving.hpp"
#include "sizing.hpp"
#include "store/built_in.hpp"

namespace gemmcast {
namespace {

/// Less is better: the excess over the goal, the objective, the GPUs, and then a tie's breaker.
using Order = std::array<double, 4>;

/// A layout on a cluster, and the best that its bound allows.
struct Candidate {
  Serving serving;
  Order least{};
};

/// Whether it draws well under both its own limit and that cluster's. A prefill pool may not.
bool is_free(const ServingOption& option, const Cluster& cluster) {
  const double limit_w =
      std::min(option.serving.cluster.power_limit_w.value_or(cluster.device->tdp_w),
               cluster.power_limit_w.value());
  return !option.serving.is_disaggregated &&
         option.prediction.gpu_power.value().interval_w.high < limit_w;
}

class ServingSearch {
 public:
  ServingSearch(Costs& costs, const workload::Workload& workload, const Serving& like,
                const ServingGoal& goal)
      : m_costs(costs), m_workload(workload), m_like(like), m_goal(goal) {}

  void add_layouts(const Serving& serving) {
    constexpr std::int64_t kMostStages = 8, kMostGroups = 72;
    const LayoutChoice& given = m_goal.layout;
    const std::int64_t most = given.gpus.value_or(usual_most_gpus(serving));
    const std::int64_t expert = given.expert.value_or(1);
    const bool is_sparse = has_experts(m_workload);
    m_refusal.clear();
    const std::size_t earlier = m_candidates.size();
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
          add_layout(serving, split, most);
          if (!is_sparse || given.expert || real(tensor) * real(groups) == 1) continue;
          split.expert = whole(real(tensor) * real(groups));
          add_layout(serving, split, most);
        }
      }
    }
    if (m_candidates.size() == earlier && std::ranges::count(m_refusals, m_refusal) == 0)
      m_refusals.push_back(m_refusal);
  }

  /// In the order of their bounds, until none is left that could come first.
  void simulate_best(std::size_t top) {
    constexpr std::size_t kClosest = 3;
    if (m_candidates.empty()) throw InputError(m_refusals.front());
    std::ranges::stable_sort(m_candidates, {}, &Candidate::least);
    for (const Candidate& candidate : m_candidates) {
      if (!m_options.empty()) {
        const Order best = order_of(m_options.front());
        const bool has_enough = best[0] == 0 ? m_options.size() >= top || candidate.least[0] > 0
                                             : m_options.size() >= kClosest;
        // A tie is not worth the search.
        const auto counted = [](const Order& order) {
          return std::tuple(order[0], order[1], order[2]);
        };
        if (has_enough && counted(candidate.least) >= counted(best)) break;
      }
      m_options.push_back(m_sizing.sized(candidate.serving));
      rank();
    }
    if (m_options.front().binds.empty())
      std::erase_if(m_options, [](const ServingOption& one) { return !one.binds.empty(); });
    m_options.resize(std::min(m_options.size(),
                              m_options.front().binds.empty() ? top : std::min(top, kClosest)));
  }

  /// Each of the best, at the limit that saves most.
  void try_lower_limits(std::size_t top) {
    constexpr std::size_t kTried = 4;
    std::vector<ServingOption> best = m_options;
    best.resize(std::min(kTried, best.size()));
    for (const ServingOption& option : best) {
      for (const auto& [limited, tradeoff] : limits_of(option)) {
        const bool is_chosen =
            m_goal.most_slowdown_pct ? tradeoff.is_best : tradeoff.is_least_energy;
        if (is_chosen && tradeoff.energy_ratio < 1) m_options.push_back(limited);
      }
    }
    rank();
    m_options.resize(std::min(m_options.size(), top));
    m_has_added_limits = true;
  }

  /// Plans that were sized on an excerpt of the traffic are sized again on all of it.
  void confirm_on(const std::shared_ptr<const Traffic>& traffic) {
    for (ServingOption& option : m_options)
      option = m_sizing.sized(with_traffic(unsized(option), traffic), &option);
    rank();
  }

  [[nodiscard]] std::vector<Limited<ServingOption>> first_limits() const {
    ServingOption first = m_options.front();
    if (m_has_added_limits) first.serving.cluster.power_limit_w.reset();
    return limits_of(first);
  }

  /// On each device. The bounds choose the points, and those are then simulated.
  [[nodiscard]] std::vector<ServingOption> front() const {
    std::vector<ServingOption> points;
    for (const Estimate& estimate :
         unbeaten(m_estimates, [](const Estimate& one) { return one; })) {
      Server server(m_costs, m_workload, estimate.serving);
      if (server.start().failure.empty()) points.push_back(option_of(server, m_goal));
    }
    return unbeaten(std::move(points), [](const ServingOption& one) {
      return Estimate{one.serving, one.prediction.tpot.mean_ms, one.tokens_per_gpu_s()};
    });
  }

  std::vector<ServingOption> options() && {
    for (ServingOption& option : m_options) {
      Server server(m_costs, m_workload, option.serving);
      option.prediction.max_rate_per_s = most_rate_per_s(server, option, m_goal.targets);
    }
    return std::move(m_options);
  }

  [[nodiscard]] const std::vector<std::string>& refusals() const { return m_refusals; }

 private:
  /// A closed loop.
  struct Estimate {
    Serving serving;
    double tpot_ms, tokens_per_gpu_s;
  };

  template <typename Point>
  static std::vector<Point> unbeaten(std::vector<Point> points, const auto& estimate_of) {
    std::vector<std::tuple<std::string, double, double, std::size_t>> keys;
    for (const Point& point : points) {
      const Estimate& one = estimate_of(point);
      keys.emplace_back(one.serving.device().name, one.tpot_ms, one.tokens_per_gpu_s, keys.size());
    }
    std::ranges::sort(keys);
    std::vector<Point> kept;
    std::map<std::string, double> most;
    for (const auto& [device, tpot_ms, tokens_per_gpu_s, index] : keys) {
      if (tokens_per_gpu_s <= 1.05 * most[device]) continue;
      most[device] = tokens_per_gpu_s;
      kept.push_back(std::move(points[index]));
    }
    return kept;
  }

  /// With the load that was asked for.
  [[nodiscard]] Serving unsized(const ServingOption& option) const {
    Serving serving = option.serving;
    std::tie(serving.concurrency, serving.rate_per_s, serving.replicas) =
        std::tie(m_like.concurrency, m_like.rate_per_s, m_like.replicas);
    return serving;
  }

  /// The load is searched again at each.
  [[nodiscard]] std::vector<Limited<ServingOption>> limits_of(ServingOption last) const {
    if (!last.binds.empty()) return {};
    const Serving serving = unsized(last);
    return power::sweep_limits<ServingOption>(
        serving.cluster, {built_in_saving_error(), m_goal.most_slowdown_pct},
        [&](const Cluster& cluster) {
          // A limit that the board does not reach changes nothing.
          if (is_free(last, cluster)) {
            last.serving.cluster = cluster;
            return last;
          }
          // A lower limit is of no use where a higher one misses the goal.
          if (last.binds.empty()) return last = m_sizing.sized(placed_on(serving, cluster), &last);
          Server server(m_costs, m_workload, placed_on(last.serving, cluster));
          return option_of(server, m_goal);
        },
        [](const ServingOption& one) {
          return power::Outcome{.gpu_time = one.gpu_hours_per_million_tokens(),
                                .gpu_power_w = one.prediction.gpu_power.value().mean_w,
                                .latency = one.prediction.tpot.mean_ms,
                                .meets_goal = one.binds.empty()};
        });
  }

  /// A node, or enough that the weights leave a third of the memory.
  [[nodiscard]] std::int64_t usual_most_gpus(Serving serving) const {
    serving.layout = {};
    const double boards =
        memory_of(m_workload, serving).weights_bytes / serving.device().usable_bytes();
    const double given = real(m_goal.layout.as_given().gpus);
    // Under a rate, a replica twice that size may need fewer GPUs in all.
    const double room = serving.rate_per_s ? 3 : 1.5;
    return whole(std::min(0x1p24, std::max({8.0, given, real(m_goal.layout.expert.value_or(1)),
                                            std::exp2(std::ceil(std::log2(room * boards)))})));
  }

  void add_layout(Serving serving, const LayoutChoice& split, std::int64_t most_gpus) {
    serving.layout = split.as_given();
    try {
      if (serving.layout.gpus > most_gpus)
        throw InputError(
            fmt::format("that split needs more than the {} GPUs of --gpus", most_gpus));
      check_serving(m_workload, serving);
      StartedPool pool(m_costs, m_workload, serving,
                       serving.is_disaggregated ? simulator::Role::decode : simulator::Role::both);
      m_candidates.push_back({serving, least_order_of(pool)});
      if (pool.start().failure.empty()) add_estimates(pool);
    } catch (const InputError& error) {
      const ParallelLayout& layout = serving.layout;
      if (m_refusal.empty() || m_goal.layout.expert == layout.gpus / layout.pipeline)
        m_refusal = error.what();
    }
  }

  void add_estimates(StartedPool& pool) {
    Serving serving = pool.serving();
    serving.rate_per_s.reset();
    serving.requests.reset();
    WorkBound bound(pool);
    const double most = m_like.concurrency.value_or(most_concurrency(pool, {}));
    for (double batch = m_like.concurrency.value_or(1); batch < 2 * most; batch *= 2) {
      serving.concurrency = std::min(batch, most);
      const WorkBound::Point point = bound.at(std::clamp(batch, 1.0, std::max(1.0, most)));
      m_estimates.push_back({serving, point.even_tpot_ms,
                             point.rate_per_s * serving.output_tokens / real(serving.layout.gpus)});
    }
  }

  /// Of an option that has all the speed that the bound allows, and draws only its idle power.
  [[nodiscard]] Order least_order_of(StartedPool& pool) const {
    // The bound takes a mean request, and tables between whose nodes it is a little off.
    constexpr double kMargin = 1.05;
    ServingOption option{pool.serving(), {.start = pool.start(), .memory = pool.start().memory}};
    Serving& s = option.serving;
    ServingPrediction& p = option.prediction;
    p.fits = p.start.failure.empty();
    if (!p.fits || !p.start.rejection.empty()) return {excess_of(option, m_goal).first};
    WorkBound bound(pool);
    const double tpot_ms = bound.at(1).least_tpot_ms / kMargin,
                 ttft_ms = bound.least_ttft_ms() / kMargin;
    p.tpot = {tpot_ms, tpot_ms, tpot_ms};
    p.ttft = {ttft_ms, ttft_ms, ttft_ms};
    const double most_per_s =
        s.rate_per_s
            ? bound.most_rate_per_s(m_goal.targets)
            : bound
                  .at(std::max(1.0, s.concurrency.value_or(most_concurrency(pool, m_goal.targets))))
                  .rate_per_s;
    double rate_per_s = kMargin * (most_per_s > 0 ? most_per_s : bound.at(1).rate_per_s);
    if (s.rate_per_s) {
      const double allowed =
          std::floor(real(m_goal.layout.gpus.value_or(INT32_MAX)) / real(s.layout.gpus));
      const double capacity_per_s = kMargin * bound.most_rate_per_s({});
      s.replicas = m_goal.replicas.value_or(whole(
          std::min(allowed, *s.rate_per_s / std::min(rate_per_s, kMostLoad * capacity_per_s))));
      s.rate_per_s = *s.rate_per_s / real(s.replicas);
      p.is_overloaded = *s.rate_per_s > capacity_per_s;
      rate_per_s = std::min(capacity_per_s, *s.rate_per_s);
      if (s.is_disaggregated) p.prefill_pool = least_prefill_pool(s);
    }
    p.output_tokens_per_s = rate_per_s * s.output_tokens;
    p.gpu_power = {s.device().idle_w};
    p.joules_per_token = s.device().idle_w / option.tokens_per_gpu_s();
    return order_of(option);
  }

  /// It holds the weights, whatever its split.
  [[nodiscard]] PrefillPool least_prefill_pool(Serving serving) const {
    serving.layout = {};
    const double gpus =
        std::ceil(memory_of(m_workload, serving).weights_bytes / serving.device().usable_bytes());
    return {.gpus = gpus / real(serving.replicas)};
  }

  [[nodiscard]] Order order_of(const ServingOption& option) const {
    const Serving& serving = option.serving;
    const ServingPrediction& p = option.prediction;
    const double joules = p.joules_per_token.value_or(HUGE_VAL) +
                          serving.cluster.site.host_w.value_or(0) / option.tokens_per_gpu_s();
    const Objective objective = m_goal.objective;
    // Under a given load the GPUs are counted, and otherwise what each one yields.
    const bool counts_gpus =
        serving.rate_per_s || (objective == Objective::gpus && m_like.concurrency);
    return {excess_of(option, m_goal).first,
            objective == Objective::time     ? p.tpot.mean_ms
            : objective == Objective::energy ? joules
            // Rounding keeps equal costs equal.
            : objective == Objective::cost
                ? static_cast<float>(option.usd_per_million_tokens().value_or(HUGE_VAL))
                : 0,
            counts_gpus ? option.total_gpus() : 1 / option.tokens_per_gpu_s(),
            m_goal.targets.tpot_ms || m_goal.targets.tpot_p99_ms ? joules : p.tpot.mean_ms};
  }

  void rank() {
    std::ranges::stable_sort(m_options, {},
                             [&](const ServingOption& one) { return order_of(one); });
  }

  Costs& m_costs;
  const workload::Workload& m_workload;
  const Serving& m_like;
  const ServingGoal& m_goal;
  Sizing m_sizing{m_costs, m_workload, m_goal};
  bool m_has_added_limits = false;
  std::vector<Candidate> m_candidates;
  std::vector<Estimate> m_estimates;
  std::vector<ServingOption> m_options;
  /// Why the cluster's first split is impossible, or one with a GPU for each share of the experts.
  std::string m_refusal;
  std::vector<std::string> m_refusals;
};

}  // namespace

ServingChoice search_serving(Costs& costs, const workload::Workload& workload, const Serving& like,
                             std::span<const Cluster> clusters, const ServingGoal& goal,
                             std::size_t top) {
  constexpr std::size_t kMostSearched = 20'000;
  if (like.rate_per_s && like.concurrency) throw InputError("give either a concurrency or a rate");
  const bool is_long = like.traffic && like.traffic->requests().size() > 2 * kMostSearched;
  Serving searched = like;
  if (is_long)
    searched.traffic = std::make_shared<const Traffic>(like.traffic->excerpt(kMostSearched));
  ServingSearch search(costs, workload, searched, goal);
  for (const Cluster& cluster : clusters) search.add_layouts(placed_on(searched, cluster));
  search.simulate_best(top);
  if (goal.objective == Objective::energy && !clusters.front().power_limit_w)
    search.try_lower_limits(top);
  ServingChoice choice{
      .front = search.front(), .limits = search.first_limits(), .refusals = search.refusals()};
  if (is_long) search.confirm_on(like.traffic);
  choice.options = std::move(search).options();
  return choice;
}

}  // namespace gemmcast
