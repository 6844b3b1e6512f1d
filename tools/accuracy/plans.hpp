#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

std::string test_serving(Bench& bench);
std::string test_training(Bench& bench);

// The tables that are built in.
std::string fit_engines_table(Bench& bench);
std::string fit_frameworks_table(Bench& bench);

}  // namespace gemmcast::accuracy
