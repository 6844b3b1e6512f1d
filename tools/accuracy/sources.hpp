#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

/// Every GEMM that the built-in model learns from. Each row's `source` is its lab, and what the lab
/// says of its method is in the row's columns.
Rows all_gemms(Bench& bench);

/// The vendor libraries' rows, with no more of any one setup than a fit needs to know it.
Rows sample_for_training(const Rows& rows);

}  // namespace gemmcast::accuracy
