#pragma once

#include <algorithm>
#include <cmath>

#include "gemmcast/physics/constants.hpp"

namespace gemmcast::physics {

/// As ConstantInfo, for any family's constants.
template <typename Set>
struct NamedConstant {
  std::string_view name;
  double Set::*member;
  ConstantKind kind;
  double log_spread;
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

}  // namespace gemmcast::physics
