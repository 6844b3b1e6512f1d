#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

// The rows of the built-in models.
Rows all_attention(Bench& bench);
Rows all_experts(Bench& bench);

std::string test_operations(Bench& bench);

}  // namespace gemmcast::accuracy
