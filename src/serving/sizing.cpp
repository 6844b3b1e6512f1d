#include "sizing.hpp"

#include <algorithm>

#include "bound.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

// A load at which requests hardly ever meet, over the rate of one request after another.
constexpr double kLightLoad = 0.01;

std::string_view largest_part(const ServingPrediction& p) {
  const StepTime& step = p.step;
  return std::max(std::initializer_list<std::pair<double, std::string_view>>{
                      {step.gemm_ms + step.experts_ms, "the weights' products"},
                      {step.attention_ms, "attention"},
                      {step.communication_ms, "communication"},
                      {step.host_ms + step.other_ms, "the host and small kernels"},
                      {p.tpot.mean_ms - step.total_ms(), "other requests' prefill"}})
      .second;
}

/// Whole sizes, from the cheapest to the one that is surest to meet the goal.
struct Range {
  double cheapest, surest;
  /// Where to look first, and by what ratio to go on.
  double guess = cheapest, stride = 1.3;
  /// The answer is within this ratio of the best.
  double tolerance = 1;
};

/// The cheapest size that meets the goal, which surer ones are taken to meet too. If none does, it
/// is the cheapest of those that were tried and come nearly as close as any.
ServingOption cheapest_within(const Range& range, const ServingGoal& goal, const auto& option_at) {
  const double sign = range.surest >= range.cheapest ? 1 : -1;
  const auto [least, most] = std::minmax(range.cheapest, range.surest);
  std::map<double, ServingOption> tried;
  std::optional<double> failed, met;
  const auto attempt = [&](double size) {
    auto found = tried.find(sign * size);
    if (found == tried.end()) found = tried.emplace(sign * size, option_at(size)).first;
    return found->second.binds.empty();
  };
  double size = std::clamp(std::round(range.guess), least, most);
  for (double stride = range.stride; !(failed && met); stride *= stride) {
    const bool holds = attempt(size);
    (holds ? met : failed) = size;
    if (size == (holds ? range.cheapest : range.surest)) break;
    const bool grows = holds == (sign < 0);
    size = std::clamp(grows ? std::ceil(size * stride) : std::floor(size / stride), least, most);
  }
  while (failed && met && std::abs(*failed - *met) > std::max(1.0, (range.tolerance - 1) * *met)) {
    size = std::round(std::sqrt(*failed * *met));
    if (size == *failed || size == *met) size = std::round((*failed + *met) / 2);
    (attempt(size) ? met : failed) = size;
  }
  if (met) return tried.at(sign * *met);
  double closest = HUGE_VAL;
  for (const auto& [key, option] : tried)
    closest = std::min(closest, excess_of(option, goal).first);
  return std::ranges::find_if(
             tried,
             [&](const auto& one) { return excess_of(one.second, goal).first <= 1.1 * closest; })
      ->second;
}

double light_rate_per_s(Server& server) {
  const double alone_ms =
      WorkBound(server.prompt_pool()).least_ttft_ms() +
      (server.serving().output_tokens - 1) * WorkBound(server.pool()).at(1).least_tpot_ms;
  return kLightLoad * 1e3 / alone_ms;
}

/// Whether only a lower power limit sets the two apart.
bool is_slower(const Serving& one, const Serving& other) {
  return one.cluster.power_limit_w &&
         one.cluster.power_limit_w < other.cluster.power_limit_w.value_or(other.device().tdp_w);
}

bool can_serve(const Start& start) { return start.failure.empty() && start.rejection.empty(); }

/// The splits of a prefill pool that start, by the GPUs that a request needs of each at least.
std::multimap<double, Serving> prefill_splits(Costs& costs, const workload::Workload& workload,
                                              Serving serving, const ServingGoal& goal) {
  constexpr std::int64_t kMostTensor = 16;
  const std::int64_t most = std::max(serving.layout.gpus, std::int64_t{8});
  const Serving given = serving;
  std::multimap<double, Serving> splits;
  for (const std::int64_t tensor : choices(given.prefill_tensor, std::min(most, kMostTensor))) {
    for (const std::int64_t groups :
         choices(given.prefill_attention_data, has_experts(workload) ? most / tensor : 1)) {
      std::tie(serving.prefill_tensor, serving.prefill_attention_data) = std::pair(tensor, groups);
      try {
        StartedPool pool(costs, workload, prefill_serving_of(serving), simulator::Role::prefill);
        const double rate_per_s = WorkBound(pool).most_rate_per_s(goal.targets);
        if (can_serve(pool.start()))
          splits.emplace(rate_per_s > 0 ? real(tensor * groups) / rate_per_s
                                        : 1e12 * WorkBound(pool).least_ttft_ms(),
                         serving);
      } catch (const InputError&) {
        // The model cannot be split so.
        continue;
      }
    }
  }
  if (splits.empty()) splits.emplace(0, given);
  return splits;
}

}  // namespace

std::pair<double, std::string> excess_of(const ServingOption& option, const ServingGoal& goal) {
  const ServingPrediction& p = option.prediction;
  const Serving& s = option.serving;
  if (!p.fits)
    return {1e9 * (1 + p.memory.total_bytes() / s.device().usable_bytes()), p.start.failure};
  if (!p.start.rejection.empty()) return {1e8, p.start.rejection};
  if (option.total_gpus() > real(goal.layout.gpus.value_or(INT64_MAX)))
    return {1e7 + option.total_gpus(), fmt::format("the GPUs: it needs {:g}", option.total_gpus())};
  if (p.is_overloaded)
    return {1e6 + 1e6 / (1 + real(s.replicas) * p.output_tokens_per_s),
            fmt::format("throughput: {:g} GPUs serve {:.3g} requests a second", option.total_gpus(),
                        real(s.replicas) * p.output_tokens_per_s / s.output_tokens)};
  const Targets& targets = goal.targets;
  const auto [excess, time_ms, is_tpot, is_p99] = std::max(
      {std::tuple{p.tpot.mean_ms / targets.tpot_ms.value_or(HUGE_VAL), p.tpot.mean_ms, true, false},
       {p.tpot.p99_ms / targets.tpot_p99_ms.value_or(HUGE_VAL), p.tpot.p99_ms, true, true},
       {p.ttft.mean_ms / targets.ttft_ms.value_or(HUGE_VAL), p.ttft.mean_ms, false, false},
       {p.ttft.p99_ms / targets.ttft_p99_ms.value_or(HUGE_VAL), p.ttft.p99_ms, false, true}});
  if (excess <= 1) return {0, ""};
  const char* statistic = is_p99 ? " at the 99th percentile" : "";
  if (is_tpot)
    return {std::min(excess, 1e5), fmt::format("time per output token: {:.3g} ms{}, most of it {}",
                                               time_ms, statistic, largest_part(p))};
  return {std::min(excess, 1e5),
          fmt::format("time to first token: {:.4g} ms{}, {}", time_ms, statistic,
                      s.concurrency > std::min(p.cache_sequences, real(p.start.max_batch))
                          ? "as requests wait for room in the batch"
                          : "in prefill")};
}

ServingOption option_of(Server& server, const ServingGoal& goal) {
  ServingOption option{server.serving(), server.predict(goal.targets)};
  option.binds = excess_of(option, goal).second;
  return option;
}

std::optional<double> most_rate_per_s(Server& server, const ServingOption& known,
                                      const Targets& targets) {
  constexpr double kTolerance = 1.04;
  const Serving& s = known.serving;
  if (s.batching != Batching::continuous || !can_serve(known.prediction.start)) return {};
  const double capacity_per_s = server.capacity_per_s();
  if (targets.empty() || (s.traffic && !std::isfinite(s.traffic->facts().rate_per_s)))
    return targets.empty() ? std::optional(capacity_per_s) : std::nullopt;
  // Rates are counted in a small unit, with the known one among them.
  const ServingGoal goal{.targets = targets};
  const double guess_per_s =
      s.rate_per_s.value_or(known.prediction.output_tokens_per_s / s.output_tokens);
  const double unit_per_s = guess_per_s / std::ceil(guess_per_s / light_rate_per_s(server));
  const ServingOption best =
      cheapest_within({std::max(1.0, std::floor(capacity_per_s / unit_per_s)), 1,
                       guess_per_s / unit_per_s, 1.15, kTolerance},
                      goal, [&](double units) {
                        server.offer(units * unit_per_s, s.replicas);
                        return option_of(server, goal);
                      });
  return best.binds.empty() ? best.serving.rate_per_s : std::nullopt;
}

double most_concurrency(StartedPool& pool, const Targets& targets) {
  const Serving& s = pool.serving();
  const double raised = std::max(engines::kMostBatch, real(pool.start().max_batch));
  const double room = std::min(pool.cache_sequences(), s.max_batch ? real(*s.max_batch) : raised);
  WorkBound bound(pool);
  double most = std::max(1.0, bound.most_batch(targets, std::max(1.0, room)));
  // A larger batch that gains next to nothing only slows each user.
  const double enough_per_s = 0.97 * bound.at(most).rate_per_s;
  const auto smaller = [](double batch) { return std::exp2(std::ceil(std::log2(batch)) - 1); };
  while (most > 1 && bound.at(smaller(most)).rate_per_s >= enough_per_s) most = smaller(most);
  return most;
}

ServingOption Sizing::tried(const Serving& serving) const {
  Server server(m_costs, m_workload, serving);
  return option_of(server, m_goal);
}

ServingOption Sizing::sized(const Serving& serving, const ServingOption* near) const {
  if (serving.is_disaggregated && !serving.prefill_gpus) return with_prefill_pool(serving);
  if (serving.concurrency || (serving.batching == Batching::offline && serving.requests))
    return tried(serving);
  return serving.rate_per_s ? fewest_replicas(serving, near) : busiest(serving, near);
}

ServingOption Sizing::busiest(Serving serving, const ServingOption* near) const {
  serving.concurrency = 1;
  Server alone(m_costs, m_workload, serving);
  if (!can_serve(alone.start())) return option_of(alone, m_goal);
  const double most = most_concurrency(alone.pool(), m_goal.targets);
  Range range{.cheapest = most, .surest = 1, .tolerance = 1.03};
  if (near != nullptr && !m_goal.targets.empty())
    std::tie(range.guess, range.stride) = std::pair(near->serving.concurrency.value(), 1.03);
  return cheapest_within(range, m_goal, [&](double concurrency) {
    serving.concurrency = concurrency;
    return tried(serving);
  });
}

ServingOption Sizing::fewest_replicas(const Serving& serving, const ServingOption* near) const {
  const double rate_per_s = serving.rate_per_s.value();
  Server server(m_costs, m_workload, serving);
  const auto at = [&](double replicas) {
    server.offer(rate_per_s / replicas, whole(replicas));
    return option_of(server, m_goal);
  };
  if (m_goal.replicas) return at(real(*m_goal.replicas));
  if (!can_serve(server.start()))
    return at(std::ceil(rate_per_s / light_rate_per_s(server) * kLightLoad));
  const double replica_gpus = real(serving.layout.gpus) + serving.prefill_gpus.value_or(0);
  const double allowed = std::clamp(
      std::floor(real(m_goal.layout.gpus.value_or(INT64_MAX)) / replica_gpus), 1.0, 0x1p24);
  const double least =
      std::min(allowed, std::ceil(rate_per_s / (kMostLoad * server.capacity_per_s())));
  Range range{least, std::clamp(std::ceil(rate_per_s / light_rate_per_s(server)), least, allowed)};
  if (near != nullptr) {
    std::tie(range.guess, range.stride) = std::pair(real(near->serving.replicas), 1.02);
    if (is_slower(serving, near->serving))
      range.cheapest = std::clamp(range.guess, least, range.surest);
  } else if (const double most_per_s = WorkBound(server.pool()).most_rate_per_s(m_goal.targets);
             most_per_s > 0) {
    range.guess = rate_per_s / most_per_s;
  }
  return cheapest_within(range, m_goal, at);
}

/// The decoding pool is sized first, behind prefill that keeps no request waiting.
ServingOption Sizing::with_prefill_pool(const Serving& serving) const {
  constexpr double kNearMiss = 1.5;
  const std::multimap<double, Serving> splits =
      prefill_splits(m_costs, m_workload, serving, m_goal);
  const auto split_gpus = [](const Serving& one) {
    return real(prefill_serving_of(one).layout.gpus);
  };
  ServingGoal of_decoding = m_goal;
  of_decoding.targets.ttft_ms = of_decoding.targets.ttft_p99_ms = std::nullopt;
  of_decoding.layout.gpus.reset();
  const Sizing decoding(m_costs, m_workload, of_decoding);

  Serving ample = splits.begin()->second;
  ample.rate_per_s.reset();
  if (!serving.concurrency) {
    StartedPool pool(m_costs, m_workload, serving, simulator::Role::decode);
    ample.concurrency = pool.most_batch();
  }
  const double enough_gpus = Server(m_costs, m_workload, ample).serving().prefill_gpus.value();
  std::tie(ample.concurrency, ample.rate_per_s) = std::tie(serving.concurrency, serving.rate_per_s);
  ample.prefill_gpus = enough_gpus;
  const ServingOption first = decoding.sized(ample);
  const Serving& decoder = first.serving;
  const double rate_per_s =
      real(decoder.replicas) * first.prediction.output_tokens_per_s / decoder.output_tokens;

  std::optional<ServingOption> best;
  const auto order_of = [&](const ServingOption& one) {
    return std::pair(excess_of(one, m_goal).first, one.gpu_hours_per_million_tokens());
  };
  const auto keep = [&](ServingOption option) {
    if (!best || order_of(option) < order_of(*best)) best = std::move(option);
  };
  for (auto [gpus_per_request, split] : splits) {
    const double least_gpus = padded(rate_per_s * gpus_per_request, split_gpus(split));
    if (best && (!first.binds.empty() || gpus_per_request > 1e9 ||
                 (best->binds.empty() &&
                  least_gpus >= best->serving.prefill_gpus.value() * real(decoder.replicas))))
      continue;
    if (serving.rate_per_s) {
      // Where the GPUs are bounded, prefill keeps its share of them.
      const double share = real(m_goal.layout.gpus.value_or(INT64_MAX)) /
                           (real(decoder.replicas * decoder.layout.gpus) +
                            std::min(least_gpus, enough_gpus * real(decoder.replicas)));
      split.replicas = m_goal.replicas.value_or(
          whole(std::floor(std::min(1.0, share) * real(decoder.replicas))));
      split.rate_per_s = *serving.rate_per_s / real(split.replicas);
      keep(fewest_prefill_replicas(split));
      continue;
    }
    const double left_gpus = real(m_goal.layout.gpus.value_or(INT64_MAX) - serving.layout.gpus);
    const double most = std::max(1.0, std::floor(left_gpus / split_gpus(split)));
    const double least =
        gpus_per_request > 1e9 ? 1 : std::min(most, least_gpus / split_gpus(split));
    for (const double count :
         std::set{least, std::min(most, least + 1), std::min(most, 2 * least)}) {
      split.prefill_gpus = count * split_gpus(split);
      keep(sized(split));
    }
  }
  if (serving.rate_per_s && first.binds.empty() &&
      excess_of(best.value(), m_goal).first < kNearMiss && !best->binds.empty()) {
    // A first token also waits for the decoding pool's steps, which more replicas shorten.
    Serving both = best->serving;
    both.rate_per_s = serving.rate_per_s;
    ServingGoal nearby = m_goal;
    nearby.layout.gpus =
        std::min(m_goal.layout.gpus.value_or(INT64_MAX), whole(3 * best->total_gpus()));
    const ServingOption grown = Sizing(m_costs, m_workload, nearby).fewest_replicas(both, &*best);
    if (grown.binds.empty()) keep(fewest_prefill_replicas(grown.serving));
  }
  return best.value();
}

/// The decoding pool is as given.
ServingOption Sizing::fewest_prefill_replicas(Serving serving) const {
  StartedPool pool(m_costs, m_workload, prefill_serving_of(serving), simulator::Role::prefill);
  WorkBound bound(pool);
  const double replicas = real(serving.replicas), each_gpus = real(pool.serving().layout.gpus);
  const double rate_per_s = serving.rate_per_s.value() * replicas;
  const double left_gpus =
      real(m_goal.layout.gpus.value_or(INT64_MAX)) - replicas * real(serving.layout.gpus);
  const double allowed =
      std::max(1.0, std::floor(std::min(left_gpus, 4096 * replicas) / each_gpus));
  const double least =
      std::min(allowed, std::ceil(rate_per_s / (kMostLoad * bound.most_rate_per_s({}))));
  // Prompts are dealt out in turn, so they soon cease to meet.
  const double idle = std::ceil(4 * rate_per_s * 1e-3 * bound.least_ttft_ms()) + replicas;
  return cheapest_within({least, std::clamp(idle, least, allowed)}, m_goal, [&](double count) {
    serving.prefill_gpus = count * each_gpus / replicas;
    return tried(serving);
  });
}

}  // namespace gemmcast
