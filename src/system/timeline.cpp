#include "timeline.hpp"

#include <algorithm>
#include <cmath>

namespace gemmcast::system {
namespace {

/// What one microbatch waits for in one stage.
double waited_exchange_ms(const Program& program, const Topology* topology,
                          const ServerConstants& server) {
  double time_ms = 0;
  for (const Exchange& exchange : program.exchanges) {
    const AllReduceCurve curve = topology->all_reduce(exchange.gpus, server, exchange.stride);
    time_ms += exchange.count * curve.time_ms(exchange.bytes) / program.stages;
  }
  if (program.stages == 1) return time_ms;
  // The slowest hop sets the pace, and that is the one between nodes if there is one.
  const Link link = topology->link(0, program.farthest_stage_gpu);
  return time_ms + program.boundary_crossings *
                       (link.latency_us * 1e-3 + program.boundary_bytes / (link.gb_s * 1e6));
}

/// In buckets, as the backward pass yields them.
void overlap_gradients(Timeline& timeline, const Exchange& gradients, double backward_ms,
                       const Topology& topology, const ServerConstants& c) {
  constexpr double kBucketBytes = 25 * 0x1p20;
  const double buckets = std::max(1.0, std::ceil(gradients.bytes / kBucketBytes));
  const double bucket_ms =
      topology.all_reduce(gradients.gpus, c, gradients.stride).time_ms(gradients.bytes / buckets);
  const double hidden_ms =
      std::min((buckets - 1) * bucket_ms, std::min(c.overlap_share, 1.0) * backward_ms);
  // The slowest of many grows ever more slowly with their number.
  timeline.idle_ms += c.straggler_share *
                      std::pow(std::log2(static_cast<double>(gradients.gpus)), 0.8) *
                      timeline.total_ms();
  timeline.communication_ms +=
      buckets * bucket_ms - (1 - std::min(c.interference, 1.0)) * hidden_ms;
}

}  // namespace

Timeline timeline_of(const Program& program, const Rates& rates, const Topology* topology,
                     const StackConstants& stack, const ServerConstants& server) {
  const StepCost cost = cost_of(program, rates, stack);
  const double stages = program.stages;
  const double share = program.microbatches / stages;
  const double exchange_ms = waited_exchange_ms(program, topology, server);
  const double repeated_ms = cost.device_ms - cost.optimizer_ms;
  const double host_wait_ms = cost.total_ms - cost.device_ms;
  // While one stage works on its microbatch, the others wait or work on theirs.
  Timeline timeline{
      .compute_ms = share * repeated_ms + cost.optimizer_ms / stages,
      .host_wait_ms = share * host_wait_ms + program.sampled_sequences * stack.sequence_us * 1e-3,
      .communication_ms = program.microbatches * exchange_ms,
      .idle_ms = (stages - 1) * ((repeated_ms + host_wait_ms) / stages + exchange_ms)};
  if (program.gradients)
    overlap_gradients(timeline, *program.gradients, cost.backward_ms / stages, *topology, server);

  // Jobs fill one another's gaps, until the SMs or the memory bandwidth are wholly used.
  const double done_share =
      program.jobs * (cost.device_ms > 0 ? timeline.compute_ms / cost.device_ms : 0);
  timeline.idle_ms += std::max(0.0, done_share * cost.saturated_ms - timeline.total_ms());
  if (rates.limit_w == 0) return timeline;

  // A GPU that waits for the host or its peers stays awake, and draws more than at rest.
  const double waiting_ms = std::max(0.0, timeline.total_ms() - program.jobs * timeline.compute_ms);
  const double energy_mj = done_share * cost.energy_mj + rates.idle_w * timeline.total_ms() +
                           0.25 * (rates.streaming_w - rates.idle_w) * waiting_ms;
  timeline.energy_j = std::min(energy_mj, rates.limit_w * timeline.total_ms()) * 1e-3;
  return timeline;
}

double memory_bytes(const Program& program, const Device& device) {
  return program.jobs * ((device.is_cpu() ? 0 : kContextBytes) + program.resident_bytes +
                         program.activation_bytes + program.cache_bytes);
}

}  // namespace gemmcast::system
