#pragma once

// The most that one GPU holds in a step.

#include "kept_tensors.hpp"

namespace gemmcast {

/// Of one parameter that is learnt.
struct StateBytes {
  double weight = 0, gradient = 0, master = 0, moments = 0;
};

StateBytes state_bytes(const workload::Operation& operation, const workload::Workload& workload,
                       const Job& job);

/// Without the reserve. In training it is the peak of the loss, the backward pass and the update.
Memory memory_of(const workload::Workload& workload, const Job& job,
                 const Activations& activations = {});

struct BoardMemory {
  /// Its reserve has the blocks that the allocator caches, as far as the board has room for them.
  Memory shown;
  /// With none of those that it can give back, and with all.
  double needed_bytes, wanted_bytes;
};

/// A program's memory, as software with these overheads keeps it.
BoardMemory memory_under(const Overheads& overheads, const Program& program, const Job& job);

}  // namespace gemmcast
