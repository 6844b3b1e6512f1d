#pragma once

// The physical model of fused attention. docs/model.md has the equations.

#include "attention.hpp"
#include "ops/fused.hpp"

namespace gemmcast::ops::attention {

/// Over all sequences and heads.
double query_rows(const Query& query);
/// Of the queries and the result.
double own_bytes(const Query& query);

const std::vector<learn::Constant>& flash_constants();
std::span<const std::string_view> flash_features();
std::unique_ptr<learn::Physics> flash_physics(const Query& like,
                                              const learn::ConstantOffsets& offsets);

}  // namespace gemmcast::ops::attention
