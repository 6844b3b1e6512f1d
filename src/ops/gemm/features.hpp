#pragma once

#include <span>
#include <string_view>

#include "estimator.hpp"

namespace gemmcast::ops {

/// Model files depend on their order and meaning.
std::span<const std::string_view> gemm_feature_names();

void describe_gemm(const Query& query, const physics::Estimate& estimate,
                   std::span<float> features);

}  // namespace gemmcast::ops
