#pragma once

#include "bench.hpp"

namespace gemmcast::accuracy {

/// The built-in model on labs that it has no rows of: the generated part of the page.
std::string test_labs(Bench& bench);

}  // namespace gemmcast::accuracy
