#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

std::string test_serving(Bench& bench);

}  // namespace gemmcast::accuracy
