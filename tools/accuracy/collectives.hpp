#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

/// With the rates of the networks that its rows between nodes show, which the file does not state.
Rows read_collectives(Bench& bench);

/// Those that the built-in model learns from.
Rows trusted_collectives(const Rows& rows);

/// The generated part of the page.
std::string test_collectives(Bench& bench);

}  // namespace gemmcast::accuracy
