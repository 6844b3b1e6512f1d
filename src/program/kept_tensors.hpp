#pragma once

#include "program.hpp"

namespace gemmcast {

/// What one microbatch makes on one GPU, through all stages.
struct Activations {
  /// Kept by the layers for the backward pass; in inference, the most that is live at once.
  double bytes = 0;
  /// Further, while one layer goes backward: what is computed again, and the gradients in flight.
  double backward_bytes = 0;
  /// Of the last norm and the head, and at the loss's peak.
  double head_bytes = 0, logits_bytes = 0;
  double microbatches = 1;
};

/// Follows a transformer's tensors, as its framework keeps them.
Activations kept_tensors(const workload::Workload& workload, const Job& job, const Step& step);

}  // namespace gemmcast
