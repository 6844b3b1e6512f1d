#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

/// Each of the traces that were taken on two GPUs, predicted on the other.
std::string test_traces(Bench& bench);

}  // namespace gemmcast::accuracy
