#pragma once

// All that only model files of format 1 need.

#include "learn/model.hpp"

namespace gemmcast::format1 {

/// Each scope has so many offsets.
inline constexpr std::size_t kConstants = 43;

/// Its physical model and its catalogue.
const FrozenBase& base();

/// Completes a model whose bytes were just read.
void adopt(Model& model);

}  // namespace gemmcast::format1
