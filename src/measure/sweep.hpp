#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "append_log.hpp"
#include "gemmcast/measuring.hpp"
#include "protocol.hpp"

namespace gemmcast::measure {

/// The columns of the measurement files that a sweep writes. See docs/measuring.md.
const LogFormat& measurement_format();
/// The first cells of a point's row, which tell it from all others.
Row point_cells(const Point& point);

struct SweepOptions {
  std::optional<double> budget_s{};
  /// The budget also counts what earlier runs spent on the plan, and the plan ends with it.
  bool budget_is_total = false;
  /// For a device that the catalogue lacks: see `device_spec`.
  std::string device_spec{};
  /// Called before each point, and at the end.
  std::function<void(std::size_t done, std::size_t total, double left_s)> progress =
      [](std::size_t, std::size_t, double) {};
  /// Hears of each point that gave no timing, with the reason.
  std::function<void(const Point&, const std::string&)> problem = [](const Point&,
                                                                     const std::string&) {};
};

struct Forecast {
  double expected_s = 0;
  bool is_done = false;
  /// Why it would be skipped. Skipped points are not recorded, so a later run may measure them.
  std::string skip_reason{};
};

/// What a sweep would do with each point, if all took their expected time.
std::vector<Forecast> forecast(const Protocol& protocol, const std::vector<Point>& plan,
                               const AppendLog& log, const SweepOptions& options);

/// Measures the points that the log lacks, in order, and appends each at once. After a kernel has
/// faulted, records that and throws OperationError; the next run goes on past it.
SweepSummary run_sweep(Protocol& protocol, const std::vector<Point>& plan, AppendLog& log,
                       const SweepOptions& options);

/// `256x256x256 fp32 tn burst tiled 16x16x16`, for messages.
std::string describe(const Point& point);

}  // namespace gemmcast::measure
