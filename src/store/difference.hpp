#pragma once

#include "learn/model.hpp"

namespace gemmcast {

/// What turns one model into another.
struct Difference {
  /// How many of the base's layers stay: all or none.
  std::uint32_t kept_layers = 0;
  /// Of offsets, coverage and error ranges, whose keys never coincide.
  std::vector<std::string> dropped_keys{};
  /// The further layers, the entries that are new or changed, and the whole of the small members.
  Model added{};
};

Difference difference_from(const Model& base, const Model& model);
Model joined(Model base, Difference difference);

}  // namespace gemmcast
