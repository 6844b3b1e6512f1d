#pragma once

// Kernels and networks on several clusters, in the terms that all comparisons share.

#include "gemmcast/network.hpp"

namespace gemmcast {

Contender contender_of(const NetworkRun& answer);
/// Each GPU runs a kernel of its own, unless they run a collective together.
Contender contender_of(const Predicted& answer, std::int64_t gpus);

/// For one GPU, which is rented by the hour or else bought. There are no built-in prices.
void add_price(Contender& contender, const CompareRequest& request,
               std::optional<double> hourly_usd, std::optional<double> purchase_usd);

/// Sets each contender against the best, and gives the verdicts.
void judge(CompareResult& result);

}  // namespace gemmcast
