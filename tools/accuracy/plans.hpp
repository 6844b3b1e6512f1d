#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

std::string test_training(Bench& bench);

}  // namespace gemmcast::accuracy
