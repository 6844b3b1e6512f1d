#pragma once

// To be split.

#include "gemmcast/settings.hpp"
#include "gemmcast/system/plans.hpp"
#include "gemmcast/tuning.hpp"

namespace gemmcast {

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

}  // namespace gemmcast
