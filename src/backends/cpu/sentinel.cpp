#include "sentinel.hpp"

#include <algorithm>
#include <thread>
#include <vector>

#include "blocked_plan.hpp"
#include "for_each_block.hpp"
#include "measure/system_files.hpp"
#include "openblas.hpp"

namespace gemmcast::cpu {
namespace {

// A clock wanders by about a tenth, and a neighbour takes a quarter or more.
constexpr double kLeastCalmShare = 0.82;
// What lasts longer than this is how the machine is, such as its clock with all cores busy.
constexpr double kMemoryS = 15;

struct Probe {
  double least_flops = 0;
  double flops = 0;
};

void run_probe(void* argument) {
  auto& probe = *static_cast<Probe*>(argument);
  // A second try, as one interrupt is no neighbour.
  probe.flops = probe_flops();
  if (probe.flops < probe.least_flops) probe.flops = probe_flops();
  // A virtual CPU that sleeps may wake on a better core.
  if (probe.flops < probe.least_flops) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

bool Sentinel::is_calm(int threads, const OpenBlas* blas, double core_flops) {
  const double now_s = m_clock.now_s();
  if (!m_best) {
    m_best.emplace();
    // On a machine of our own, many cores may rightly be much slower than one.
    if (measure::field_in("/proc/cpuinfo", "flags").find("hypervisor") != std::string::npos)
      m_best->push_back({now_s, 0.95 * core_flops});
  }
  std::deque<Sighting>& best = *m_best;
  while (!best.empty() && now_s - best.front().time_s > kMemoryS) best.pop_front();
  const double least_flops = best.empty() ? 0 : kLeastCalmShare * best.front().flops;

  std::vector<Probe> probes(threads, {least_flops});
  if (blas == nullptr || threads == 1) {
    for_each_block(threads, threads, [&](std::int64_t thread) { run_probe(&probes[thread]); });
  } else if (!blas->run_on_threads(threads, run_probe, probes.data(), sizeof(Probe))) {
    return true;
  }
  const double flops = std::ranges::min(probes, {}, &Probe::flops).flops;
  while (!best.empty() && best.back().flops <= flops) best.pop_back();
  best.push_back({now_s, flops});
  return flops >= least_flops;
}

}  // namespace gemmcast::cpu
