#pragma once

// What a Session answers.

#include "gemmcast/app/requests.hpp"
#include "gemmcast/measure/soak.hpp"
#include "gemmcast/measure/sweep.hpp"
#include "gemmcast/trace/analysis.hpp"
#include "gemmcast/tune/advice.hpp"

namespace gemmcast {

struct Predicted {
  Query query{};
  Explanation explanation{};
};

/// Of a table whose rows have a `count`.
struct CallTotals {
  struct Cost {
    Query query{};
    double count = 0;
    double total_ms = 0;
  };

  std::size_t shapes = 0;
  double calls = 0;
  double total_ms = 0;
  Interval interval_ms{};
  std::optional<double> total_j = 0;
  /// The first few.
  std::vector<Cost> costliest{};
};

struct DeviceInfo {
  std::shared_ptr<const Device> device{};
  /// Those of which the model has rows.
  std::vector<Dtype> measured_dtypes{};
};

struct TrainResult {
  Trained trained{};
  std::size_t rows_read = 0;
  std::size_t devices = 0;
};

struct EvaluateResult {
  /// The outcomes point into these.
  std::shared_ptr<const std::vector<Measurement>> rows{};
  Evaluation evaluation{};
};

struct RankedCandidate {
  tune::Candidate candidate{};
  tune::Ranked ranked{};
  double gain_over_default = 1;
  /// Measured, where it was verified.
  std::optional<double> runtime_ms{}, power_w{};
  std::string code{};
};

struct Ranking {
  Query query{};
  tune::Space space{};
  /// Best first.
  std::vector<RankedCandidate> entries{};
  /// What one would run without tuning.
  RankedCandidate usual{};
};

/// The request decides which members are filled.
struct TuneResult {
  std::vector<tune::Call> calls{};
  // One for each call.
  std::vector<Ranking> rankings{};
  std::vector<std::vector<tune::Setting>> sweeps{};
  std::vector<std::pair<Prediction, std::vector<tune::Advice>>> advice{};

  std::optional<tune::KernelSet> cover{};
  std::string code{};
  /// Says so where no measurement supports the order of the kernels; else empty.
  std::string caveat{};
};

struct NetworkRun {
  struct Layer {
    system::LayerCost cost{};
    double share = 0;
    std::optional<tune::Advice> padding{};
  };

  system::Run run{};
  system::NetworkPrediction prediction{};
  /// Over one GPU with the same batch.
  double speed_up = 1;
  std::optional<std::int64_t> linpack_order{};
  /// The costliest first.
  std::vector<Layer> layers{};
};

struct NetworkResult {
  workload::Workload workload{};
  std::vector<NetworkRun> runs{};
  std::optional<system::Software> fitted{};
};

/// One machine's answer, in the terms that all comparisons share.
struct Contender {
  std::variant<Predicted, NetworkRun> answer{};
  std::shared_ptr<const Device> device{};
  std::int64_t gpus = 1;
  std::optional<double> power_limit_w{};
  // Of all its GPUs.
  double throughput = 0;
  Interval throughput_interval{};
  std::optional<double> power_w{};
  std::optional<double> usd_per_hour{};
  double run_ms = 0;
  bool fits = true;
  std::optional<double> throughput_per_w{}, throughput_per_usd{}, usd_per_run{};
  double share_of_best = 0;
  bool is_within_interval_of_best = false;
};

/// The first two of those that fit, by one merit.
struct Verdict {
  enum class Merit : std::uint8_t { throughput, per_watt, per_dollar };

  Merit merit = Merit::throughput;
  std::size_t first = 0, second = 0;
  double ratio = 1;
  bool is_within_intervals = false;
};

/// A benchmark's result, beside what the machine should do.
struct Expectation {
  std::string benchmark{}, description{}, unit{};
  std::optional<std::int64_t> gpus{};
  double measured = 0;
  std::optional<double> standard_error{};
  std::shared_ptr<const Device> device{};
  std::optional<double> expected{};
  std::optional<Interval> interval{};
  /// The basis, or why nothing is expected.
  std::string remark{};
};

struct CompareResult {
  std::optional<workload::Workload> workload{};
  std::string throughput_unit{};
  std::vector<Contender> contenders{};
  std::vector<Verdict> verdicts{};
  /// Instead, for a benchmark's output.
  std::vector<Expectation> expectations{};
};

/// By name, such as `vllm.step_us`.
using FittedConstants = std::vector<std::pair<std::string, double>>;

struct ServingResult {
  workload::Workload workload{};
  system::ServingChoice choice{};
  FittedConstants fitted{};
  /// Empty unless no plan fits and meets the targets. The options are then the closest.
  std::string failure{};
};

struct TrainingResult {
  workload::Workload workload{};
  system::TrainingChoice choice{};
  /// Where it was asked for.
  std::vector<system::TrainingOption> scaling{};
  FittedConstants fitted{};
  /// As in ServingResult.
  std::string failure{};
};

/// Of one GPU in one file.
struct TraceResult {
  /// Without its kernels, which can be millions.
  Trace trace{};
  gemmcast::trace::Summary summary{};
  std::vector<std::string> remarks{};
  /// Unless only the summary was asked for.
  std::vector<gemmcast::trace::Judged> judged{};
  std::vector<gemmcast::trace::Forecast> forecasts{};
};

struct Report {
  std::string html{};
  std::size_t sections = 0;
};

/// The request decides which members are filled.
struct MeasureResult {
  /// A sweep's rows, a dry run's points, or a soak's samples.
  Table table{};
  std::optional<measure::SweepSummary> summary{};
  std::optional<measure::SoakVerdict> soak{};
  std::string script{};
  /// What was done, or would be.
  std::string sentence{};
  /// Why the run counts as failed, though it may have rows.
  std::string failure{};
};

}  // namespace gemmcast
