#pragma once

// The public runs of networks, servers and training, with each setting once.

#include "bench.hpp"
#include "runs/overhead_fit.hpp"

namespace gemmcast::accuracy {

struct PublicRun {
  /// As the file has it, by column.
  Cells row;
  MeasuredRun tested;
  /// Without what cannot be right. Empty where the built-in overheads do not learn from it.
  std::optional<MeasuredRun> fitted{};
  /// Of its file.
  std::string path{};
};
using PublicRuns = std::vector<PublicRun>;

/// With the columns as they are written.
std::vector<Cells> rows_of(const std::string& path);
/// From `notes`, which holds `key=value; ...`.
std::string note_of(const Cells& row, const std::string& key);

/// `lab_spread` is how far its lab may be from a typical one; or empty, to learn nothing from it.
PublicRun public_run(Cells row, MeasuredRun run, std::optional<double> lab_spread);

/// As `calibrate` reads them. The rows have the same columns, and `path` places their configs.
/// Servers are simulated under `near`, so that a fit does not depend on the built-in one.
PublicRuns runs_of(const std::string& path, const std::vector<Cells>& rows,
                   std::optional<double> (*lab_spread_of)(const Cells&),
                   const JobModel& near = {.starts_from_built_in = false});

/// Each under its own model, for which its answer is then exact. Those with none stay empty.
std::vector<MeasuredRun> simulated_under(const PublicRuns& runs,
                                         std::span<const std::shared_ptr<const JobModel>> models);

PublicRuns serving_runs(const Bench& bench);
PublicRuns training_runs(const Bench& bench);

/// How many folds the groups go into. Intervals take a fit for each lab in each fold.
struct Folds {
  std::size_t of_overheads = SIZE_MAX, of_intervals = 3;
};

/// For each run, a model that was fitted without its group. An empty name is never held out, and
/// gets none.
std::vector<std::shared_ptr<const JobModel>> held_out_by(
    const PublicRuns& runs, const std::function<std::string(const Cells&)>& group_of,
    Folds folds = {});

/// As `calibrate` does, with `base` in the built-in overheads' place.
JobModel calibrated_on(const std::string& path, const std::vector<Cells>& rows,
                       const JobModel& base);

JobModel trained_on(const PublicRuns& runs);

}  // namespace gemmcast::accuracy
