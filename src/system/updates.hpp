#pragma once

#include "program.hpp"

namespace gemmcast::system {

/// The end of a training step: what the copies exchange, and one fused pass over the weights,
/// gradients and optimizer's state.
void add_updates(Program& program, const workload::Workload& workload, const Run& run,
                 const Step& step);

}  // namespace gemmcast::system
