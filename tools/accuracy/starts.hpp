#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

/// The engines' rules against logged starts. Nothing is fitted, so no row is held out.
std::string test_starts(Bench& bench);

}  // namespace gemmcast::accuracy
