#pragma once

// `network` and `compare`: see docs/networks.md.

#include "gemmcast/job.hpp"
#include "gemmcast/tuning.hpp"

namespace gemmcast {

enum class ImageLayout : std::uint8_t { nchw, nhwc };
/// What the GPUs are given to. `automatic` is data parallelism where the weights fit one GPU.
enum class Parallelism : std::uint8_t { automatic, data, tensor, pipeline };

/// Every combination of the batches, numbers of GPUs and power limits is a job.
struct NetworkSettings {
  Mode mode = Mode::infer;
  std::optional<Dtype> dtype{};
  std::vector<std::int64_t> batches{}, gpus{};
  std::optional<std::int64_t> sequence{}, new_tokens{}, image_size{}, linpack_order{}, jobs{};
  /// Only a comparison of one GEMM takes a Layout.
  std::optional<std::variant<ImageLayout, Layout>> layout{};
  /// Empty means eager, but compiled where `compare` is given a language model.
  std::optional<Stack> stack{};
  std::optional<ServingEngine> engine{};
  std::string framework{};
  std::optional<Dtype> kv_dtype{};
  std::optional<bool> fuses_attention{};
  std::optional<Optimizer> optimizer{};
  /// Empty means as the network's file says.
  std::optional<Weights> weights{};
  Parallelism parallelism = Parallelism::automatic;
  std::optional<std::int64_t> tensor{}, pipeline{}, microbatches{};
  ClusterSettings cluster{};
};

struct NetworkRequest {
  enum class Part : std::uint8_t { summary, layers, links, workload, limits };

  /// A built-in name, a path, or the JSON text of a workload or a config.json.
  std::optional<std::string> network{};
  std::optional<std::string> device{};
  NetworkSettings settings{};
  Part part = Part::summary;
  /// What a power limit may cost. Empty means 5.
  std::optional<double> most_slowdown_pct{};
};

struct CompareRequest {
  /// A shape; a network, as in NetworkRequest; or the path of a benchmark's output.
  Subject subject{};
  /// `all` stands for the catalogue.
  std::vector<std::string> devices{};
  NetworkSettings settings{};
  std::optional<Regime> regime{};
  /// For a shape or an operation.
  GemmConditions conditions{};
  /// In place of a subject: `op` and its columns.
  Cells operation{};
  /// The model that a server's benchmark ran, as in NetworkRequest.
  std::optional<std::string> config{};
};

struct NetworkJob : Job {
  /// For each replica.
  std::int64_t batch = 1;
  /// Tokens in a sample or a prompt. Empty means the workload's usual number.
  std::optional<std::int64_t> sequence{};
  std::int64_t new_tokens = 256;
  /// Empty means four for each pipeline stage.
  std::optional<std::int64_t> microbatches{};
};

/// All instances of one operation, in one step on one GPU.
struct LayerCost {
  std::string name{};
  std::int64_t count = 0;
  double time_ms = 0;
  /// The GEMM of its forward pass, where it is a plain one.
  std::optional<Gemm> gemm{};
  /// Of all the layers' time.
  double share = 0;
  std::optional<tune::Advice> padding{};
};

/// A prompt of `sequence` tokens, then `new_tokens` decoded one at a time.
struct Generation {
  double first_token_ms = 0;
  /// For each further token of the whole batch.
  double decode_ms = 0;
  Interval decode_interval_ms{};
  /// Of all GPUs, while decoding.
  double decode_tokens_per_s = 0;
  // Of new tokens, with the prompt's cost spread over them.
  double tokens_per_s = 0;
  std::optional<double> joules_per_token{};
  std::optional<GpuPower> gpu_power{};
};

struct NetworkPrediction {
  double parameters = 0;
  /// For each sample.
  double forward_macs = 0;
  /// A forward pass, or a training step.
  StepTime step{};
  Interval step_interval_ms{};
  Basis basis = Basis::specification;
  Basis power_basis = Basis::specification;
  std::optional<GpuPower> gpu_power{};
  // Of all GPUs and jobs together.
  double samples_per_s = 0;
  double tflops = 0;
  std::optional<double> power_w{};
  std::optional<double> energy_j{};

  /// Of the step, the share in which a kernel runs.
  double busy_share = 0;
  double peak_share = 0;
  /// For each GPU.
  double memory_bytes = 0;
  bool fits = true;
  std::optional<Generation> generation{};
  std::optional<std::int64_t> linpack_order{};
};

struct NetworkRun {
  NetworkJob job{};
  NetworkPrediction prediction{};
  /// Over one GPU with the same batch.
  double speed_up = 1;
  /// The costliest first.
  std::vector<LayerCost> layers{};
};

struct NetworkResult {
  workload::Workload workload{};
  std::vector<NetworkRun> runs{};
  /// Where they were asked for: each run at the limits that its board accepts.
  std::vector<Limited<NetworkRun>> limits{};
};

/// One machine's answer, in the terms that all comparisons share.
struct Contender {
  std::variant<Predicted, NetworkRun> answer{};
  Cluster cluster{};
  std::int64_t gpus = 1;
  // Of all its GPUs.
  double throughput = 0;
  Interval throughput_interval{};
  std::optional<double> power_w{};
  Bill bill{};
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

}  // namespace gemmcast
