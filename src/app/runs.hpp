#pragma once

// Measured runs of networks, servers and training, for `calibrate` and `evaluate`.

#include "data/table_reader.hpp"
#include "form.hpp"
#include "jobs.hpp"
#include "runs/overhead_fit.hpp"

namespace gemmcast::app {

/// A table of no kernels that has one of these holds runs.
std::vector<std::string> run_marks();

/// Runs as a model file keeps them: their command, settings and figures, with no path in them.
struct StoredRuns {
  std::vector<Cells> runs{};
  /// By the names that the runs use.
  Cells workloads{};
  /// Of each run that was just read.
  std::vector<std::string> locations{};
};

class RunReader {
 public:
  /// Both must outlive it. Runs that are stored name `stored.workloads`.
  RunReader(Session& session, StoredRuns& stored);

  /// Stores the table's rows, but those that make no sense. `flags` fill its gaps. Gives the
  /// number of rows.
  std::size_t read(TableReader& table, const TableSource& source, const Cells& flags,
                   Findings& findings);

  /// Its prediction reads no measured figure. Throws InputError.
  MeasuredRun run_of(std::size_t index);

 private:
  void make_self_contained(Cells& run);
  /// With the run's settings, beside its figures.
  std::pair<Form&, MeasuredRun::Values> filled_form(std::size_t index);
  /// Throws as `run_of` would.
  void check(std::size_t index);

  Session& m_session;
  StoredRuns& m_stored;
  Jobs m_jobs;
  std::map<std::string, Form, std::less<>> m_forms;
  /// By path, the name under which a workload is stored.
  Cells m_names;
};

/// Fits the model's overheads to all its runs, with its kernels as they now are. `session` gives
/// the devices and hears nothing. Returns the number of runs that were used.
std::size_t fit_runs(const std::shared_ptr<Model>& model, StoredRuns stored, const Session& session,
                     int threads, Findings& findings);

/// By the session's model as it is; or else by that model calibrated on the other folds.
EvaluateResult evaluate_runs(StoredRuns stored, const EvaluateRequest& request, Session& session,
                             int threads);

}  // namespace gemmcast::app
