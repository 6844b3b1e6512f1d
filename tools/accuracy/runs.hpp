#pragma once

// The public runs of serving and training, with each setting once.

#include "app/plans.hpp"
#include "bench.hpp"

namespace gemmcast::accuracy {

template <typename Set>
struct Runs {
  /// As the file has them, by column.
  std::vector<Cells> rows;
  std::vector<system::Trial<Set>> trials;
};

Runs<system::EngineConstants> serving_runs(const Bench& bench);
Runs<system::FrameworkConstants> training_runs(const Bench& bench);

}  // namespace gemmcast::accuracy
