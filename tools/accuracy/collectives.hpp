#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

/// Those that the built-in model learns from.
Rows trusted_collectives(const Rows& rows);

/// The generated part of the page.
std::string test_collectives(Bench& bench);

}  // namespace gemmcast::accuracy
