#include <algorithm>

#include "gemmcast/system/network.hpp"

namespace gemmcast::system {
namespace {

/// Capped, so that a product of two cannot overflow before the run is checked.
std::int64_t ways_of(std::optional<std::int64_t> asked) {
  return std::clamp<std::int64_t>(asked.value_or(1), 1, 1 << 24);
}

}  // namespace

std::int64_t SplitChoice::least_gpus() const { return ways_of(tensor) * ways_of(pipeline); }

Run with_split(const workload::Workload& workload, Run run, const SplitChoice& choice) {
  using enum SplitChoice::Kind;
  if (run.gpus <= 1) return run;
  run.microbatches = choice.microbatches;
  run.tensor = ways_of(choice.tensor);
  run.pipeline = ways_of(choice.pipeline);
  if (choice.kind == tensor && !choice.tensor)
    run.tensor = std::max<std::int64_t>(1, run.gpus / run.pipeline);
  if (choice.kind == pipeline && !choice.pipeline)
    run.pipeline = std::max<std::int64_t>(1, run.gpus / run.tensor);
  if (choice.kind != automatic || choice.tensor || choice.pipeline || !workload.generates ||
      run.mode == Mode::train || weights_fit(workload, run))
    return run;
  // Weights that overflow one GPU are spread over a node, and then over as few nodes as hold them.
  const std::int64_t node_gpus =
      (run.topology ? *run.topology : Topology("auto", *run.device)).gpus_per_node();
  for (run.tensor = std::min(run.gpus, node_gpus); run.gpus % run.tensor != 0;) --run.tensor;
  while (!weights_fit(workload, run) && run.gpus % (2 * run.tensor * run.pipeline) == 0)
    run.pipeline *= 2;
  return run;
}

}  // namespace gemmcast::system
