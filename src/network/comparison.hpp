#pragma once

// Kernels and networks on several clusters, in the terms that all comparisons share.

#include "gemmcast/network.hpp"

namespace gemmcast {

Contender contender_of(const NetworkRun& answer);
/// Each GPU runs a kernel of its own, unless they run a collective together.
Contender contender_of(const Predicted& answer, const Cluster& cluster, std::int64_t gpus);

/// Bills each contender, sets it against the best, and gives the verdicts.
void judge(CompareResult& result);

}  // namespace gemmcast
