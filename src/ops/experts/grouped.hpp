#pragma once

// The physical model of an expert layer: two grouped GEMMs, and the passes around them.
// docs/model.md has the equations.

#include "experts.hpp"
#include "ops/fused.hpp"

namespace gemmcast::ops::experts {

const std::vector<learn::Constant>& grouped_constants();
std::span<const std::string_view> grouped_features();
std::unique_ptr<learn::Physics> grouped_physics(const Query& like,
                                                const learn::ConstantOffsets& offsets);

}  // namespace gemmcast::ops::experts
