#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gemmcast {

/// How well founded a prediction is.
enum class Basis : std::uint8_t {
  calibrated,     ///< Rows like this one were measured on this device.
  extrapolated,   ///< This device, outside what was measured.
  specification,  ///< No such rows of this device.
};

/// What the time is mostly spent on.
enum class Bound : std::uint8_t {
  launch,   ///< Starting the kernel.
  latency,  ///< Waiting: too few blocks to fill the device.
  memory,   ///< DRAM bandwidth.
  l2,       ///< Moving operands from L2 into the SMs.
  compute,  ///< Arithmetic.
  power,    ///< Arithmetic, at a clock that the power limit holds down.
  link,     ///< Moving data between GPUs.
};

/// A 90% interval.
struct Interval {
  double low = 0;
  double high = 0;

  [[nodiscard]] bool contains(double value) const { return low <= value && value <= high; }
};

/// What a model cannot give is empty. That is much for the paper preset, and
/// power and energy for a CPU whose power was never measured.
struct Prediction {
  double runtime_ms = 0;
  /// Both 0 for an operation that does no arithmetic.
  double tflops = 0;
  double peak_share = 0;
  std::optional<double> power_w{};
  std::optional<double> energy_j{};
  std::optional<Interval> runtime_interval_ms{};
  std::optional<Interval> power_interval_w{};
  std::optional<Interval> energy_interval_j{};
  std::optional<Bound> bound{};
  Basis basis = Basis::specification;
  Basis power_basis = Basis::specification;
};

inline std::string_view to_string(Basis basis) {
  static constexpr std::array<std::string_view, 3> kNames{"calibrated", "extrapolated",
                                                          "specification"};
  return kNames[static_cast<std::size_t>(basis)];
}

inline std::string_view to_string(Bound bound) {
  static constexpr std::array<std::string_view, 7> kNames{"launch",  "latency", "memory", "l2",
                                                          "compute", "power",   "link"};
  return kNames[static_cast<std::size_t>(bound)];
}

}  // namespace gemmcast
