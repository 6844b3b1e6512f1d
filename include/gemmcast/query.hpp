#pragma once

#include <memory>
#include <optional>

#include "gemmcast/device.hpp"
#include "gemmcast/gemm.hpp"

namespace gemmcast {

class Operation;

/// Everything that is known before a kernel runs. Models see this and nothing else.
struct Query {
  Gemm gemm{};
  std::shared_ptr<const Device> device{};
  Kernel kernel{};
  Regime regime = Regime::burst;
  /// Empty means the device's default limit.
  std::optional<double> power_limit_w{};
  /// A requested core clock. It yields to the power limit.
  std::optional<double> sm_clock_mhz{};
  OperandValues operands = OperandValues::random;
  /// Takes the place of the GEMM. A Session reads one from a request or a table.
  std::shared_ptr<const Operation> operation{};
  /// Empty means the regime's usual one.
  std::optional<Timer> timer{};
  /// Empty means any, and the interval then spans those that were measured.
  std::optional<ServingEngine> engine{};
  /// 0 is a typical lab. Training numbers the labs of its rows, to tell their habits apart.
  std::uint32_t lab = 0;

  [[nodiscard]] double limit_w() const { return power_limit_w.value_or(device->tdp_w); }
  [[nodiscard]] double clock_mhz() const { return sm_clock_mhz.value_or(device->boost_mhz); }
};

/// Throws InputError for bad sizes, a dtype that the device lacks, or an impossible limit or clock.
void validate(const Query& query);

/// `loop` for a burst or a sustained run, `profiler` for a cold one, and `events` for a call.
Timer usual_timer(Regime regime);
inline Timer timer_of(const Query& query) {
  return query.timer.value_or(usual_timer(query.regime));
}

/// The device's nominal rate for the query's dtype and accumulator, which it must support.
double peak_tflops(const Query& query);

/// fp16 on a GPU, and fp32 on a CPU.
Dtype usual_dtype(const Device& device);

/// On a CPU, the cores that the kernel's threads keep busy.
double cores_used(const Query& query);

/// The lowest power limit at which the device can do any work.
double least_working_limit_w(const Device& device);

/// Throws InputError for one that no such board could have.
void validate_power_limit(const Device& device, std::optional<double> limit_w);
/// For a clock that the board is not known to reach.
std::optional<std::string> clock_warning(const Device& device, std::optional<double> clock_mhz);
/// For a limit that the board is not known to accept.
std::optional<std::string> power_limit_warning(const Device& device, std::optional<double> limit_w);

}  // namespace gemmcast
