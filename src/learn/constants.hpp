#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

namespace gemmcast::learn {

/// What a constant belongs to. This decides which rows may teach it.
enum class ConstantKind : std::uint8_t {
  timing_method,
  kernel,
  /// Of a device's memory or link. Among a job's overheads, what is one software's own.
  memory,
  power,
  scaling_law,
  /// Only a lab moves it: a typical lab keeps the starting value.
  habit,
  /// It belongs to a timer or a meter, and to the lab that uses it, whatever the device.
  timer,
  /// Of the memory that a job takes. That is derived, so only a user's own runs move it.
  own_memory,
};

inline constexpr std::size_t kMostConstants = 54;
/// By constant, how far it lies from its starting value, as a logarithm or log-odds.
using ConstantOffsets = std::array<double, kMostConstants>;

template <typename Set>
struct NamedConstant {
  std::string_view name;
  double Set::*member;
  ConstantKind kind;
  /// How unsure the starting value is, as a natural logarithm.
  double log_spread;
  /// Stays between 0 and 1, and is fitted as log-odds.
  bool is_share = false;
};

template <typename Set>
Set shifted_by(Set constants, const auto& infos, const ConstantOffsets& offsets) {
  for (std::size_t index = 0; index < infos.size(); ++index) {
    double& value = constants.*infos[index].member;
    // The bound keeps every term finite, whatever a fit or a file holds.
    const double scaled = value * std::exp(std::clamp(offsets.at(index), -10.0, 10.0));
    value = infos[index].is_share ? scaled / (1 - value + scaled) : scaled;
  }
  return constants;
}

}  // namespace gemmcast::learn
