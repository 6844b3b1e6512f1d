#pragma once

#include <vector>

#include "kernels.hpp"
#include "measure/backend.hpp"

namespace gemmcast::cuda {

/// With no addresses.
Problem problem_of(const Query& query);

/// The lines of the table that have all that the query states.
std::vector<const CutlassKernel*> matching(const std::vector<CutlassKernel>& table,
                                           const Query& query);
/// The kernel as a query states it. The label, like CUTLASS's own names, also holds the layout.
measure::Point cutlass_point(const CutlassKernel& kernel, Query query);

/// As Backend::expand.
std::vector<measure::Point> points_for(const std::vector<CutlassKernel>& table, const Query& query);

}  // namespace gemmcast::cuda
