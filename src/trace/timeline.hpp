#pragma once

#include <span>

#include "analysis.hpp"

namespace gemmcast::trace {

struct Replay {
  double busy_us = 0, span_us = 0, host_wait_us = 0;
};

/// The kernels again, each operation's scaled by its factor. The host launches them at its old
/// pace, but goes on sooner or later where it waits for the GPU.
Replay replay(const std::vector<TracedKernel>& kernels, std::span<const double> factors);

/// Of a GEMM, a convolution's implicit GEMM, or attention. Throws InputError if it is impossible.
Query query_of(const TracedOperation& operation, const std::shared_ptr<const Device>& device);

}  // namespace gemmcast::trace
