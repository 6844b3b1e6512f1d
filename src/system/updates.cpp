#include "updates.hpp"

#include <algorithm>
#include <map>

#include "placement.hpp"

namespace gemmcast::system {

void add_updates(Program& program, const workload::Workload& workload, const Run& run,
                 const Step& step) {
  struct Held {
    double bytes = 0, learnt = 0;
  };
  std::map<std::int64_t, Held> by_copies;
  for (const workload::Operation& operation : workload.operations) {
    Held& held = by_copies[copies_of(operation, run, step)];
    const double count = real(operation.count) / real(run.pipeline);
    held.bytes +=
        count * held_parameters(operation, run, step) * stored_bytes(operation, run, step);
    held.learnt += count * learnt_parameters(operation, run, step);
  }
  const Sharding sharding = step.sharding;
  const double layers = std::max(1.0, real(workload.layers) / real(run.pipeline));
  double updated = 0, summed = 0;
  for (const auto& [copies, held] : by_copies) {
    const double gradients = held.learnt * step.gradient_bytes;
    const std::int64_t stride = run.gpus / (run.pipeline * copies);
    const double traffic = sharding == Sharding::full ? gradients + 2 * held.bytes
                           : sharding == Sharding::none
                               ? 2 * gradients
                               : gradients + held.learnt * element_bytes(activation_dtype(run));
    const double each_time = sharding < Sharding::gradients || run.pipeline > 1 ? 0
                             : sharding == Sharding::full                       ? traffic
                                                                                : gradients;
    const double once = traffic - each_time;
    if (copies > 1 && each_time > 0)
      program.gathers.push_back({each_time / 2 / layers, layers, copies, stride});
    if (copies > 1 && once > 0) program.gradients.push_back({once / 2, 1, copies, stride});
    updated += held.learnt / (sharding == Sharding::none ? 1 : real(copies));
    summed += gradients / (sharding >= Sharding::gradients ? real(copies) : 1);
  }
  const auto pass = [&](std::size_t operation, double bytes, double kernels) {
    bytes *= real(run.pipeline);
    program.tasks.push_back({.kind = Task::Kind::stream,
                             .operation = operation,
                             .kernels = kernels,
                             .bytes = bytes,
                             .working_bytes = bytes});
  };
  // Each microbatch adds its gradients to the sum.
  if (step.microbatches > 1) pass(0, 2 * summed, 0);
  if (run.optimizer != Optimizer::none)
    pass(program.operation_count, updated * 4 * (run.optimizer == Optimizer::adam ? 7 : 5), 4);
}

}  // namespace gemmcast::system
