#pragma once

// What several requests share. Each member is a flag, whose help says more. What is left empty
// takes its default.

#include "gemmcast/query.hpp"
#include "gemmcast/table.hpp"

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

struct PowerLimit {
  double value = 0;
  /// Of the board's own limit. Otherwise the value is in watts.
  bool is_percent = false;
};

/// By device, for one GPU.
using Prices = std::map<std::string, double>;

/// Seconds from a power log's start, or times as the log writes them.
struct PowerWindow {
  std::optional<std::string> from{}, to{};
  std::optional<double> interval_s{};
};

}  // namespace gemmcast
