#pragma once

// What can be asked of a Session. Each member is a flag, whose help says more. What is left empty
// takes its default.

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gemmcast/data/measurement_file.hpp"
#include "gemmcast/measure/plan.hpp"
#include "gemmcast/model/evaluation.hpp"
#include "gemmcast/system/plans.hpp"
#include "gemmcast/tune/power_settings.hpp"
#include "gemmcast/tune/ranking.hpp"

namespace gemmcast {

struct TileSizes {
  std::optional<int> m{}, n{}, k{};
  /// It was given as one number, as the paper's tiles are.
  bool is_one_edge = false;
};

/// How a GEMM is stored, run and timed: the measurement file's optional columns.
struct GemmConditions {
  std::optional<Weights> weights{};
  std::optional<Accumulator> accumulator{};
  std::optional<Timer> timer{};
  std::optional<OperandValues> operands{};
  std::optional<ServingEngine> engine{};
};

/// How an operation is run. With a file, these fill the columns and cells that it lacks.
struct QuerySettings {
  /// A name, a device file, `host` or `cuda:N`.
  std::optional<std::string> device{};
  std::optional<Dtype> dtype{};
  std::optional<Layout> layout{};
  std::optional<std::int64_t> batch{};
  std::optional<double> alpha{}, beta{};
  std::optional<Regime> regime{};
  std::optional<std::string> kernel{};
  std::optional<TileSizes> tile{};
  std::optional<int> stages{}, split_k{}, warps{}, threads{};
  std::optional<double> power_limit_w{}, clock_mhz{};
  /// For an operation other than a GEMM: `op` and its columns.
  Cells operation{};
  GemmConditions conditions{};
  /// In place of `power_limit_w`: of each board's own limit.
  std::optional<double> power_limit_pct{};
};

/// A shape, or the path of a table or log of shapes.
using Subject = std::variant<Gemm, std::string>;

/// A table's path, or its name and text.
struct TableSource {
  std::string name{};
  std::optional<std::string> text{};
};

struct PredictRequest {
  std::vector<Subject> subjects{};
  QuerySettings settings{};
  bool explains = false;
};

struct DevicesRequest {
  /// Empty means all.
  std::vector<std::string> names{};
};

struct TrainRequest {
  std::vector<TableSource> tables{};
  QuerySettings settings{};
  Preset preset = Preset::standard;
  std::uint64_t seed = 0;
  std::optional<int> threads{};
  bool keeps_incorrect = false;
};

struct CalibrateRequest {
  TrainRequest training{};
};

struct EvaluateRequest {
  enum class Part : std::uint8_t { scores, worst, importance };

  TrainRequest training{};
  /// Scores the session's model on all the rows, and trains nothing.
  bool scores_model = false;
  std::optional<Split> split{};
  std::optional<int> folds{}, repeats{};
  std::optional<Part> part{};
};

struct TuneRequest {
  enum class Code : std::uint8_t { cutlass, profiler, cmake, triton };

  std::vector<Subject> subjects{};
  /// Its kernel may list several families, between commas.
  QuerySettings settings{};
  tune::Objective objective = tune::Objective::time;
  std::optional<int> top{}, cover{}, verify{};
  bool is_pareto_only = false;
  bool is_wide = false;
  std::optional<std::string> candidates{};
  std::optional<Code> emit{};

  // Each of these takes the place of a ranking.
  std::optional<tune::Knob> sweep{};
  std::vector<std::int64_t> sweep_values{};
  std::optional<double> max_slowdown_pct{};
  bool advises = false;
  bool studies_tiles = false;
};

struct PowerLimit {
  double value = 0;
  /// Of the board's own limit. Otherwise the value is in watts.
  bool is_percent = false;
};

enum class ImageLayout : std::uint8_t { nchw, nhwc };

/// Every combination of the batches, numbers of GPUs and power limits is a run.
struct NetworkSettings {
  system::Mode mode = system::Mode::infer;
  std::optional<Dtype> dtype{};
  std::vector<std::int64_t> batches{}, gpus{};
  std::vector<PowerLimit> power_limits{};
  std::optional<std::int64_t> sequence{}, new_tokens{}, image_size{}, linpack_order{}, jobs{};
  /// Only a comparison of one GEMM takes a Layout.
  std::optional<std::variant<ImageLayout, Layout>> layout{};
  system::Stack stack = system::Stack::eager;
  std::optional<bool> fuses_attention{};
  std::optional<int> weight_bits{};
  std::optional<system::Optimizer> optimizer{};
  system::SplitChoice split{};
  /// A preset, and imported files.
  std::vector<std::string> links{};
  std::optional<std::int64_t> node_gpus{};
  std::optional<double> network_gbps{};
  std::optional<std::string> constants{};
  /// Empty means as the network's file says.
  std::optional<Weights> weights{};
};

struct NetworkRequest {
  enum class Part : std::uint8_t { summary, layers, links, workload };

  /// A built-in name, a path, or the JSON text of a workload or a config.json.
  std::optional<std::string> network{};
  std::optional<std::string> device{};
  NetworkSettings settings{};
  Part part = Part::summary;
  /// A table of network timings, to which the software's constants are fitted instead.
  std::optional<std::string> fit{};
};

/// By device, for one GPU.
using Prices = std::map<std::string, double>;

struct CompareRequest {
  /// A shape; a network, as in NetworkRequest; or the path of a benchmark's output.
  Subject subject{};
  /// `all` stands for the catalogue.
  std::vector<std::string> devices{};
  NetworkSettings settings{};
  std::optional<Regime> regime{};
  Prices hourly_usd{}, purchase_usd{};
  std::optional<double> usd_per_kwh{};
  double years = 3;
  /// For a shape or an operation.
  GemmConditions conditions{};
  /// In place of a subject: `op` and its columns.
  Cells operation{};
  /// The model that a server's benchmark ran, as in NetworkRequest.
  std::optional<std::string> config{};
};

/// What both plans take.
struct PlanSettings {
  /// A built-in name, a path, or the JSON text of a config.json.
  std::optional<std::string> config{};
  std::vector<std::string> devices{};
  /// Empty means as the config says.
  std::optional<Weights> weights{};
  std::vector<PowerLimit> power_limits{};
  std::vector<std::string> links{};
  std::optional<std::int64_t> gpus_per_node{};
  /// Of one node.
  std::optional<double> network_gbps{};
  Prices hourly_usd{};
  std::optional<int> top{};
  std::optional<std::string> constants{};
  /// A table of settings, or measured runs to which the constants are fitted, instead of a search.
  std::optional<std::string> input{}, fit{};
};

struct ServingRequest {
  enum class Part : std::uint8_t { plans, front };

  PlanSettings settings{};
  /// The load and the engine. The machine and the splits come from the other members.
  system::Serving serving{};
  system::ServingGoal goal{};
  Part part = Part::plans;
};

struct TrainingRequest {
  enum class Part : std::uint8_t { plans, limits, scaling };

  PlanSettings settings{};
  /// The job. The machine and the layout come from the other members.
  system::Training training{};
  system::TrainingGoal goal{};
  /// Empty means bf16, or the nearest that the device has.
  std::optional<Dtype> dtype{};
  Part part = Part::plans;
};

struct TraceRequest {
  enum class Part : std::uint8_t { summary, operations, slow, all };

  std::vector<std::string> paths{};
  /// For a file that does not name its GPU.
  std::optional<std::string> device{};
  /// Other GPUs. With limits and no targets, the traced one is the target.
  std::vector<std::string> targets{};
  std::vector<PowerLimit> power_limits{};
  Prices hourly_usd{};
  Part part = Part::summary;
};

/// Seconds from a power log's start, or times as the log writes them.
struct PowerWindow {
  std::optional<std::string> from{}, to{};
  std::optional<double> interval_s{};
};

struct ImportRequest {
  std::vector<std::string> paths{};
  QuerySettings settings{};
  PowerWindow window{};
  std::optional<std::string> format_name{};
};

struct ReportRequest {
  /// Files, networks, and perhaps one model.
  std::vector<std::string> subjects{};
  std::optional<std::string> device{};
  std::optional<Regime> regime{};
  bool keeps_incorrect = false;
  PowerWindow window{};
  NetworkSettings settings{};
  /// For a trace, as in TraceRequest.
  std::vector<std::string> targets{};
  Prices hourly_usd{};
};

struct MeasureRequest {
  enum class Sweep : std::uint8_t { calibration, paper };

  std::optional<std::string> device{};
  std::vector<Gemm> shapes{};
  std::optional<std::string> input{};
  std::optional<Sweep> preset{};
  /// Rows are added to this file, and those that it has are not measured again.
  std::optional<std::string> output{};
  /// Its kernels are made from the next six members.
  measure::Axes axes{};
  std::vector<std::string> kernels{};
  std::vector<TileSizes> tiles{};
  std::vector<std::array<std::int64_t, 2>> registers{};
  std::vector<std::int64_t> stages{}, warps{}, splits{};
  std::optional<double> budget_s{}, point_budget_s{};
  std::uint64_t seed = 0;
  std::optional<measure::Shard> shard{};

  // Each of these takes the place of a sweep.
  std::optional<double> soak_s{};
  std::optional<int> array_tasks{};
  bool is_dry_run = false;
  bool is_self_check = false;
  /// For array tasks: the program and its arguments, but for the device, the output and the tasks.
  std::vector<std::string> command{};
};

struct ServeRequest {
  /// 0 takes any that is free.
  int port = 8080;
};

}  // namespace gemmcast
