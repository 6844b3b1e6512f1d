#pragma once

#include "learn/scoring.hpp"
#include "measured_run.hpp"

namespace gemmcast {

/// A selection of runs that are held elsewhere.
using Runs = std::vector<const MeasuredRun*>;

/// Replaces the model's offsets. A user's runs teach time and power at once. Labs' runs are all of
/// one kind of software.
void fit_overheads(JobModel& model, const Runs& runs, int threads);

/// Fits one user's overheads to their runs, in place of any that the model has fitted before.
void calibrate_jobs(JobModel& model, const Runs& runs, int threads);

/// A typical lab's overheads, from the starting ones. With `tries_labs`, whole labs are also left
/// out, for the ranges of error.
JobModel train_jobs(const Runs& runs, int threads, bool tries_labs = true);

/// Adds the constants of boards' power to such a model, whose times stay as they are.
void train_power(JobModel& model, const Runs& runs, int threads);

/// One measured figure beside its prediction.
struct RunOutcome {
  const MeasuredRun* run = nullptr;
  std::string_view column{};
  Trial trial{};
};

std::vector<RunOutcome> outcomes_of(const JobModel& model, const Runs& runs);

}  // namespace gemmcast
