#pragma once

#include "program.hpp"

namespace gemmcast {

/// The end of a training step: the collectives between replicas, and one fused pass over the
/// weights, gradients and optimizer's state.
void add_updates(Program& program, const workload::Workload& workload, const Job& job);

}  // namespace gemmcast
