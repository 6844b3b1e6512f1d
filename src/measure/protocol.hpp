#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend.hpp"

namespace gemmcast::measure {

/// A call is timed by the host's clock, and all else over many launches.
inline Timer protocol_timer(Regime regime) {
  return regime == Regime::call ? Timer::host : Timer::loop;
}

class OperandSource;

struct ProtocolOptions {
  std::uint64_t seed = 0;
  double warm_up_s = 0.01;
  /// Timing stops once the standard error is this share of the median...
  double target_error = 0.005;
  /// ...but not before this long, because neighbouring samples share their luck...
  double least_timing_s = 0.04;
  /// ...or else when this is spent.
  double point_budget_s = 1;
  /// Under a power limit, a GPU's clock swings for about this long.
  double settle_s = 3;
  /// Polled power is a mean over a second, and a limited board's clock wanders about as slowly.
  double metering_s = 2;
};

enum class Status : std::uint8_t { ok, unsupported, wrong, failed, no_memory };
std::string_view to_string(Status status);

/// Of one launch.
struct Timing {
  double median_ms = 0;
  /// Of the median. Empty with fewer than three samples.
  std::optional<double> standard_error_ms{};
  double min_ms = 0;
  double max_ms = 0;
  /// Each sample times a batch of launches.
  std::size_t samples = 0;
  std::size_t launches = 0;
};

/// What the sensors showed while the kernel looped.
struct Conditions {
  /// From the energy counters; from polling where there are none, or where the two disagree.
  std::optional<double> power_w{};
  std::optional<double> polled_power_w{};
  std::optional<double> clock_mhz{};
  std::optional<double> temperature_c{};
  std::optional<double> power_limit_w{};
  std::optional<std::vector<std::string>> throttle_reasons{};
  std::optional<double> counted_power_w{};

  [[nodiscard]] bool sensors_disagree() const;
};

struct PointResult {
  Status status = Status::ok;
  std::string reason{};
  /// Only with status ok.
  std::optional<Timing> timing{};
  Conditions conditions{};
  KernelFacts facts{};
  Company company = Company::unknown;
  /// Such as `noisy`. They are listed in docs/measuring.md.
  std::vector<std::string> flags{};
  double spent_s = 0;
};

/// One stretch of a soak.
struct SoakSample {
  double elapsed_s = 0;
  double runtime_ms = 0;
  Conditions conditions{};
};

/// Checks, warms up, times and meters a kernel, in the same way on every back end.
class Protocol {
 public:
  Protocol(Backend& backend, Clock& clock, const ProtocolOptions& options);
  ~Protocol();
  Protocol(const Protocol&) = delete;
  Protocol& operator=(const Protocol&) = delete;

  PointResult measure(const Point& point);
  /// Times work that is not a GEMM, and so cannot be checked. It is given no operands.
  PointResult time(Launcher& launcher, Regime regime);
  /// Checks the result, and takes no time.
  PointResult check(const Point& point);
  /// Checks the result, then loops the kernel and reports about once in each `interval_s`.
  PointResult soak(const Point& point, double duration_s, double interval_s,
                   const std::function<void(const SoakSample&)>& report);

  /// About how long `measure` will take.
  [[nodiscard]] double expected_s(const Point& point) const;
  /// What the operands and their copies take on the device.
  static double needed_bytes(const Query& query);

  [[nodiscard]] Backend& backend() const { return m_backend; }
  [[nodiscard]] Clock& clock() const { return m_clock; }

 private:
  class Loop;

  PointResult after_check(const Point& point, const std::function<void(Loop&, PointResult&)>& work);
  void time_briefly(Loop& loop, PointResult& outcome);
  void time_sustained(Loop& loop, PointResult& outcome);

  Backend& m_backend;
  Clock& m_clock;
  ProtocolOptions m_options;
  std::unique_ptr<OperandSource> m_operands;
};

}  // namespace gemmcast::measure
