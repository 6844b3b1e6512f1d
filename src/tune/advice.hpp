#pragma once

#include <string>
#include <vector>

#include "gemmcast/predictor.hpp"
#include "gemmcast/tuning.hpp"

namespace gemmcast::tune {

/// Padding first, and the largest gain first. Empty when nothing nearby gains 3%.
std::vector<Advice> advise(Predictor& predictor, const Query& query);

}  // namespace gemmcast::tune
