#include "server.hpp"

#include <algorithm>

#include "bound.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

using simulator::Pace;
using simulator::Role;

/// The fewest replicas of both pools that are about in that ratio, with no more prefill than it.
std::vector<std::size_t> replicas_in_ratio(double prefill_per_decode) {
  constexpr double kMostDecoding = 64;
  double decoding = 1;
  const auto prefill = [&] { return std::floor(1.001 * prefill_per_decode * decoding); };
  while (decoding < kMostDecoding && prefill() < 0.96 * prefill_per_decode * decoding) ++decoding;
  return {static_cast<std::size_t>(std::max(1.0, prefill())), static_cast<std::size_t>(decoding)};
}

Latency latency_of(const simulator::Histogram& times) {
  return {times.mean_ms(), times.quantile_ms(0.5), times.quantile_ms(0.99)};
}

bool is_near(const Pace& one, const Pace& other) {
  const auto near = [](double left, double right) { return std::abs(left / right - 1) < 0.001; };
  return near(one.slowdown.core, other.slowdown.core) && near(one.decode, other.decode) &&
         near(one.prompt, other.prompt);
}

}  // namespace

void check_serving(const workload::Workload& workload, const Serving& s) {
  constexpr double kMostSpread = 10, kMostConcurrency = 0x1p18, kMostGroups = 4096;
  if (!workload.generates)
    throw InputError(workload.name + " generates no tokens: use gemmcast network");
  check_sizes({{"input_tokens", s.input_tokens},
               {"output_tokens", s.output_tokens},
               {"concurrency", std::ceil(s.concurrency.value_or(1))},
               {"max_batch", real(s.max_batch.value_or(1))},
               {"chunk_tokens", real(s.chunk_tokens.value_or(1))},
               {"max_length", real(s.max_length.value_or(1))},
               {"draft_tokens", real(s.draft_tokens.value_or(1))},
               {"replicas", real(s.replicas)}});
  for (const auto& [name, value, most] :
       {std::tuple{"requests", real(s.requests.value_or(1)), 1.0 * Traffic::kMostRequests},
        {"concurrency", s.concurrency.value_or(1), kMostConcurrency},
        {"attention_data", real(s.layout.attention_data), kMostGroups},
        {"prefill_attention_data", real(s.prefill_attention_data.value_or(1)), kMostGroups},
        {"prefill_gpus", s.prefill_gpus.value_or(1), kMostGroups},
        {"input_spread", s.input_spread, kMostSpread},
        {"output_spread", s.output_spread, kMostSpread}}) {
    if (!(value >= 0 && value <= most))
      throw InputError(fmt::format("{} must be from 0 to {:.0f}, not {:g}", name, most, value));
  }
  if (s.rate_per_s && !(s.rate_per_s >= 1e-6 && s.rate_per_s <= 1e9))
    throw InputError("the rate must be from 0.000001 to 1000000000 requests a second");
  for (const double share : {s.prefix_hit_share, s.acceptance_share}) {
    if (!(share >= 0 && share < 1))
      throw InputError("a hit rate or an acceptance rate must be from 0 to below 1");
  }
  if ((s.rate_per_s || s.is_disaggregated) && s.batching != Batching::continuous)
    throw InputError("a rate, and prefill on its own GPUs, need continuous batching");
}

Serving prefill_serving_of(Serving s) {
  if (s.prefill_tensor || s.prefill_attention_data) {
    LayoutChoice split{.tensor = s.prefill_tensor, .attention_data = s.prefill_attention_data};
    if (s.layout.expert > 1) split.expert = split.as_given().gpus;
    s.layout = split.as_given();
  }
  s.draft_tokens.reset();
  s.concurrency.reset();
  return s;
}

Server::Server(Costs& costs, const workload::Workload& workload, Serving serving,
               StartedPool::Room room)
    : m_costs(costs), m_workload(workload), m_serving(std::move(serving)) {
  check_serving(workload, m_serving);
  m_pools.push_back(std::make_unique<StartedPool>(
      costs, workload, m_serving, m_serving.is_disaggregated ? Role::decode : Role::both, room));
  if (m_serving.is_disaggregated) add_prefill_pool();
}

void Server::add_prefill_pool() {
  // A pool that is left to us is at most so busy.
  constexpr double kMostBusy = 0.7;
  Serving& s = m_serving;
  m_pools.insert(m_pools.begin(), std::make_unique<StartedPool>(
                                      m_costs, m_workload, prefill_serving_of(s), Role::prefill));
  const double replica_gpus = real(prompt_pool().serving().layout.gpus);
  if (!s.prefill_gpus) {
    const double batch = std::min(s.concurrency.value_or(1), pool().most_batch());
    const double rate_per_s = s.rate_per_s.value_or(WorkBound(pool()).at(batch).rate_per_s);
    s.prefill_gpus = replica_gpus * std::ceil(rate_per_s / kMostBusy /
                                              WorkBound(prompt_pool()).most_rate_per_s({}));
    check_serving(m_workload, s);
  }
  m_replicas = replicas_in_ratio(*s.prefill_gpus / replica_gpus);
}

Start Server::start() const {
  Start start = m_pools.back()->start();
  for (const auto fault : {&Start::failure, &Start::rejection}) {
    const std::string& other = m_pools.front()->start().*fault;
    if ((start.*fault).empty() && !other.empty()) start.*fault = other + ", in the prefill pool";
  }
  return start;
}

const Overheads* Server::front_end() const {
  return m_serving.batching == Batching::fixed ? nullptr : &m_pools.back()->overheads();
}

void Server::offer(double rate_per_s, std::int64_t replicas) {
  m_serving.concurrency.reset();
  m_serving.rate_per_s = rate_per_s;
  m_serving.replicas = replicas;
}

std::vector<simulator::Pool> Server::simulated(std::span<const Pace> paces) {
  std::vector<simulator::Pool> pools;
  for (std::size_t at = 0; at < m_pools.size(); ++at)
    pools.push_back(m_pools[at]->simulated(m_replicas[at], paces[at]));
  return pools;
}

Load Server::load() {
  const Serving& s = m_serving;
  const bool is_steady = s.rate_per_s && !s.requests;
  const double busy_share = is_steady ? std::min(1.0, *s.rate_per_s / capacity_per_s()) : 1;
  return load_of(s, m_replicas.back(), busy_share * pool().most_batch());
}

Replay Server::replay_at(const Load& load, std::span<const Pace> paces, const Targets& targets) {
  return replay(simulated(paces), load, front_end(), targets);
}

Server::Settled Server::settle(const Load& load, const Targets& targets) {
  // Slower steps make other batches, which draw other power.
  constexpr int kMostRounds = 4;
  std::vector<Pace> paces(m_pools.size());
  for (int round = 1;; ++round) {
    Settled settled{replay_at(load, paces, targets), paces, {}, {}};
    for (std::size_t at = 0; const auto& pool : m_pools) {
      const TypicalSteps& steps = settled.steps.emplace_back(
          m_costs, m_workload, pool->serving(),
          TypicalSteps::Run{settled.replay.tallies[at],
                            settled.replay.time_ms * static_cast<double>(m_replicas[at]),
                            pool->passes(), pool->overheads(), paces[at]});
      paces[at++] = settled.timed.emplace_back(steps.at(pool->overheads())).pace;
    }
    if (round == kMostRounds || std::ranges::equal(paces, settled.paces, is_near)) return settled;
  }
}

double Server::capacity_per_s() {
  if (!m_capacity_per_s) {
    m_capacity_per_s = settle(saturating_load_of(m_serving, m_replicas.back(), pool().most_batch()))
                           .replay.requests_per_s;
  }
  return *m_capacity_per_s;
}

ServingPrediction Server::latencies_of(const Replay& replay, const Load& load) {
  const Serving& s = m_serving;
  ServingPrediction p{.ttft = latency_of(replay.ttft)};
  // Where every answer is one token, this is what a second would take.
  const double alone_ms = replay.tpot.empty() ? WorkBound(pool()).at(1).least_tpot_ms : 0;
  p.tpot = replay.tpot.empty() ? Latency{alone_ms, alone_ms, alone_ms} : latency_of(replay.tpot);
  p.output_tokens_per_s = s.output_tokens * (load.kind == Load::Kind::steady_rate
                                                 ? std::min(s.rate_per_s.value(), capacity_per_s())
                                                 : replay.requests_per_s);
  return p;
}

void Server::add_power(const Settled& settled, ServingPrediction& p) const {
  p.gpu_power = settled.timed.back().gpu_power;
  if (!p.gpu_power) return;
  double replica_w = real(m_serving.layout.replica_gpus()) * p.gpu_power->mean_w;
  if (p.prefill_pool)
    replica_w += p.prefill_pool->gpus * settled.timed.front().gpu_power.value().mean_w;
  p.joules_per_token = replica_w / (real(m_serving.jobs) * p.output_tokens_per_s);
}

ServingPrediction Server::predict(const Targets& targets) {
  const Serving& s = m_serving;
  const Load sent = load();
  const Settled settled = settle(sent, targets);
  const Replay& replay = settled.replay;
  const simulator::Tally &prompts = replay.tallies.front(), &tally = replay.tallies.back();
  ServingPrediction p = latencies_of(replay, sent);
  p.start = start();
  p.fits = p.start.failure.empty();
  p.is_overloaded = s.rate_per_s && *s.rate_per_s > capacity_per_s();
  if (!targets.empty()) p.met_share = replay.met_requests / replay.requests;
  p.batch = tally.running_ms / tally.busy_ms();
  p.cache_sequences = pool().cache_sequences();
  p.prefix_hit_share = prompts.hit_tokens / prompts.input_tokens;
  p.preemptions_per_request = tally.preemptions * s.input_tokens / tally.input_tokens;
  p.memory = p.start.memory;
  p.memory.cache_bytes =
      p.fits ? std::min(tally.most_cache_bytes, p.start.cache_bytes) : tally.most_cache_bytes;
  p.step = settled.timed.back().decode;
  // What a step with a prompt takes beyond one in which its sequences only decode.
  const double decoding_ms = tally.prompt.batch.decoding > 0 ? p.step.total_ms() : 0;
  p.prefill_share =
      std::max(0.0, tally.prompt.time_ms - tally.prompt.count * decoding_ms) / tally.busy_ms();
  if (s.is_disaggregated) {
    p.prefill_pool = {prompt_pool().serving().layout, s.prefill_gpus.value(),
                      prompts.busy_ms() / replay.time_ms / static_cast<double>(m_replicas.front())};
  }
  add_power(settled, p);
  const Standing& standing = settled.steps.back().standing();
  p.basis = standing.basis;
  // No measurement checks the sharing of a GPU.
  p.tpot_interval_ms =
      m_costs.calibration(standing).interval_ms(standing, p.tpot.mean_ms, s.jobs > 1 ? 1 : 0);
  return p;
}

std::vector<ServingMoment> Server::timeline() {
  const Load sent = load();
  return timeline_of(simulated(settle(sent).paces), sent, front_end());
}

}  // namespace gemmcast
