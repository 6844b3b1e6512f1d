#pragma once

#include "runs.hpp"

namespace gemmcast::accuracy {

/// Forward passes and training steps. Generation is tested, and not learnt from.
PublicRuns network_runs(const Bench& bench);

/// Returns a Markdown table.
std::string test_networks(Bench& bench);

}  // namespace gemmcast::accuracy
