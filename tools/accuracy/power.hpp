#pragma once

#include "metered.hpp"

namespace gemmcast::accuracy {

/// Adds the constants of power to a model of times, with their errors on labs that were left out.
JobModel with_power(JobModel times, const std::vector<Metered>& runs);

std::string test_power(Bench& bench);

}  // namespace gemmcast::accuracy
