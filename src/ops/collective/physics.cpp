#include "physics.hpp"

#include <cmath>

#include "learn/constants.hpp"

namespace gemmcast::ops::collective {
namespace {

using enum learn::ConstantKind;
using C = Constants;

constexpr auto kInfos = std::to_array<learn::NamedConstant<C>>({
    {"launch_us", &C::launch_us, timing_method, 0.5},
    {"peer_exponent", &C::peer_exponent, kernel, 0.4},
    {"switch_us", &C::switch_us, kernel, 0.8},
    {"switch_bytes", &C::switch_bytes, kernel, 1.0},
    // A link's name hides rates that differ severalfold between hosts, for all collectives alike.
    {"link_share", &C::link_share, memory, 1.0},
    {"crowding_exponent", &C::crowding_exponent, kernel, 0.8},
    {"hop_us", &C::hop_us, kernel, 0.7},
    {"network_share", &C::network_share, memory, 1.0},
});

}  // namespace

double Route::nodes() const {
  return std::ceil(static_cast<double>(gpus) / static_cast<double>(local_gpus()));
}

double Route::sent_bytes(double peers) const {
  if (kind == Kind::send_recv) return peers > 1 ? bytes : 0;
  // An all-reduce is a reduce-scatter and then an all-gather.
  return (kind == Kind::all_reduce ? 2 : 1) * bytes * (peers - 1) / peers;
}

const std::vector<learn::Constant>& constant_list() {
  static const std::vector<learn::Constant> all = learn::constants_of(kInfos);
  return all;
}

Constants constants_for(const Route& like, bool is_under_engine,
                        const learn::ConstantOffsets& offsets) {
  const Fabric::Pair& pair = like.pair;
  Constants start{
      // A kernel's launch and one exchange of flags between two GPUs; longer through the host.
      .launch_us = pair.is_staged ? 25.0 : 8.0,
      // A ring's steps grow with the GPUs and a tree's with their logarithm. NCCL takes the better.
      .peer_exponent = 0.6,
      // From a few megabytes NCCL leaves its low-latency protocols for one that starts more slowly.
      .switch_us = 25,
      .switch_bytes = 0x1p22,
      // nccl-tests shows about three quarters of a link's rate, and a third of that through the
      // host, which receives, copies and sends in turn.
      .link_share = pair.is_staged ? 0.25 : 0.75,
      // A switch gives each GPU its full rate. On PCIe they share bridges, or else all of the
      // host's.
      .crowding_exponent = pair.is_nvlink   ? 0.02
                           : pair.is_staged ? 1
                                            : 0.3,
      // A network's latency, which its preset gives.
      .hop_us = like.network.latency_us,
      // Its headers and acknowledgements take about a tenth.
      .network_share = 0.9};
  if (is_under_engine && like.is_engines_to_run()) {
    // One kernel reads its peers' buffers, with no ring to go round.
    start.launch_us = pair.is_nvlink ? 4 : 6;
    start.peer_exponent = pair.is_nvlink ? 0.15 : 1;
    // It hands large messages to NCCL.
    start.switch_bytes = 0x1p24;
  }
  return learn::shifted_by(start, kInfos, offsets);
}

physics::Estimate estimate_of(const Route& route, const Constants& c) {
  const auto gpus = static_cast<double>(route.gpus);
  const auto local = static_cast<double>(route.local_gpus());
  const double nodes = route.nodes();
  const double pairs = std::max(local, 2.0) / 2;
  const double within_ms = route.sent_bytes(local) * std::pow(pairs, c.crowding_exponent) /
                           (c.link_share * route.pair.link.gb_s * 1e6);
  // A node's GPUs divide what a ring carries between nodes, but each sends its own in an
  // all-to-all.
  const bool is_personal = route.kind == Kind::all_to_all || route.kind == Kind::send_recv;
  const double across_ms = route.sent_bytes(nodes) / (is_personal ? 1 : local) /
                           (c.network_share * route.network.gb_s * 1e6);
  const double hops = (route.kind == Kind::all_reduce ? 2 : 1) * std::ceil(std::log2(nodes));
  const double sent_bytes = route.sent_bytes(gpus);

  physics::Estimate estimate;
  estimate.launch_ms = (c.launch_us * std::pow(pairs, c.peer_exponent) + hops * c.hop_us) * 1e-3;
  // Half of the quicker stage hides behind the slower.
  const double moving_ms = c.switch_us * 1e-3 * sent_bytes / (sent_bytes + c.switch_bytes) +
                           std::max(within_ms, across_ms) + std::min(within_ms, across_ms) / 2;
  estimate.runtime_ms = estimate.launch_ms + moving_ms;
  estimate.bound = estimate.launch_ms > moving_ms ? Bound::launch : Bound::link;
  return estimate;
}

}  // namespace gemmcast::ops::collective
