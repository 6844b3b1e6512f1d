#include "timeline.hpp"

#include <algorithm>
#include <cmath>

namespace gemmcast::system {
namespace {

double exchange_ms(const Exchange& exchange, const Topology& topology,
                   const ServerConstants& server) {
  if (exchange.model_ms) return *exchange.model_ms;
  if (!exchange.is_all_to_all)
    return topology.all_reduce(exchange.gpus, server, exchange.stride).time_ms(exchange.bytes);
  // Each GPU sends to its own node's GPUs and over the network at once.
  const std::int64_t local = std::min(exchange.gpus, topology.gpus_per_node());
  const double local_share = real(local) / real(exchange.gpus);
  const Link network = topology.link(0, topology.gpus_per_node());
  return std::max(topology.all_reduce(local, server).time_ms(exchange.bytes * local_share) / 2,
                  local_share < 1 ? network.latency_us * 1e-3 +
                                        exchange.bytes * (1 - local_share) / (0.9e6 * network.gb_s)
                                  : 0);
}

/// What shows of exchanges that run beside other work. The last of each has nothing to hide behind.
double shown_ms(std::span<const Exchange> exchanges, double beside_ms, const Topology* topology,
                const ServerConstants& c, double factor) {
  constexpr double kBucketBytes = 25 * 0x1p20;
  double total_ms = 0, last_ms = 0;
  for (Exchange exchange : exchanges) {
    // Larger buckets keep a long ring's latency down.
    const double buckets =
        exchange.count > 1
            ? 1
            : std::ceil(exchange.bytes / (kBucketBytes * std::max(1.0, real(exchange.gpus) / 16)));
    exchange.bytes /= buckets;
    last_ms = factor * exchange_ms(exchange, *topology, c);
    total_ms += exchange.count * buckets * last_ms;
  }
  const double hidden_ms = std::min(total_ms - last_ms, std::min(c.overlap_share, 1.0) * beside_ms);
  return total_ms - (1 - std::min(c.interference, 1.0)) * hidden_ms;
}

}  // namespace

double waited_exchange_ms(const Program& program, const Topology* topology,
                          const ServerConstants& server, const Habits& habits) {
  double time_ms = 0;
  for (const Exchange& exchange : program.exchanges)
    time_ms += exchange.count * exchange_ms(exchange, *topology, server) *
               (exchange.is_all_to_all ? habits.routing : habits.waited);
  if (program.stages == 1) return time_ms;
  // The slowest hop sets the pace, and that is the one between nodes if there is one.
  const Link link = topology->link(0, program.farthest_stage_gpu);
  return time_ms + program.stages * program.boundary_crossings *
                       (link.latency_us * 1e-3 + program.boundary_bytes / (link.gb_s * 1e6));
}

Timeline timeline_of(const Program& program, const Rates& rates, const Topology* topology,
                     const StackConstants& stack, const ServerConstants& server,
                     const Habits& habits) {
  const StepCost cost = cost_of(program, rates, stack, habits.work);
  const double stages = program.stages;
  const double share = program.microbatches / stages;
  const double repeated_ms = cost.device_ms - cost.optimizer_ms;
  const double host_wait_ms = cost.total_ms - cost.device_ms;
  const double waited_ms =
      waited_exchange_ms(program, topology, server, habits) +
      stages * shown_ms(program.gathers, repeated_ms / stages, topology, server, habits.copies);
  Timeline timeline{
      .compute_ms = share * repeated_ms + cost.optimizer_ms / stages,
      .host_wait_ms = share * host_wait_ms + program.sampled_sequences * stack.sequence_us * 1e-3,
      .communication_ms = share * waited_ms,
      .work_ms = cost.work_ms.times({share, share, share, share}),
      .optimizer_ms = cost.optimizer_ms / stages};
  timeline.work_ms.other -= share * cost.optimizer_ms;
  // The slowest stage sets the pace, and all wait while the pipeline fills and drains.
  const double through_ms = repeated_ms + host_wait_ms + waited_ms;
  const double layers_ms = through_ms - cost.head_ms;
  const double slowest_ms =
      std::max(layers_ms * program.fullest_share, layers_ms * program.last_share + cost.head_ms);
  if (stages > 1)
    timeline.idle_ms = program.microbatches * slowest_ms +
                       (through_ms - slowest_ms) / program.virtual_stages - share * through_ms;
  std::int64_t copies = 1;
  for (const auto* exchanges : {&program.gathers, &program.gradients}) {
    for (const Exchange& exchange : *exchanges) copies = std::max(copies, exchange.gpus);
  }
  // The slowest of many grows ever more slowly with their number.
  timeline.idle_ms +=
      server.straggler_share * std::pow(std::log2(real(copies)), 0.8) * timeline.total_ms();
  timeline.communication_ms +=
      shown_ms(program.gradients, cost.backward_ms / stages, topology, server, habits.copies);

  // Jobs fill one another's gaps, until the SMs or the memory bandwidth are wholly used.
  const double done_share =
      program.jobs * (cost.device_ms > 0 ? timeline.compute_ms / cost.device_ms : 0);
  timeline.idle_ms += std::max(0.0, done_share * cost.saturated_ms - timeline.total_ms());
  if (rates.limit_w == 0) return timeline;

  const double waiting_ms = std::max(0.0, timeline.total_ms() - program.jobs * timeline.compute_ms);
  const double energy_mj = done_share * cost.energy_mj + rates.idle_w * timeline.total_ms() +
                           (rates.waiting_w() - rates.idle_w) * waiting_ms;
  timeline.energy_j = std::min(energy_mj, rates.limit_w * timeline.total_ms()) * 1e-3;
  return timeline;
}

}  // namespace gemmcast::system
