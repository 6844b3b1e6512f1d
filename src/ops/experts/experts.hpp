#pragma once

#include "learn/family.hpp"
#include "routing.hpp"

namespace gemmcast::ops::experts {

/// The query has the dtype and the weights' format.
struct Shape {
  /// Of the whole group of GPUs.
  std::int64_t tokens = 1;
  std::int64_t hidden = 1, intermediate = 1, experts = 1, active = 1;
  /// The ranks that divide `intermediate`, and those that divide `experts`.
  std::int64_t tensor = 1, expert = 1;
  bool is_gated = true;
  Routing routing{};

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that it compares with.
  auto operator<=>(const Shape&) const = default;
  /// One rank's part of `intermediate`.
  [[nodiscard]] std::int64_t width() const { return intermediate / tensor; }
  /// Of one expert on one rank.
  [[nodiscard]] double weights() const {
    return (is_gated ? 3 : 2) * static_cast<double>(hidden) * static_cast<double>(width());
  }
};

/// One layer of a mixture of experts on its busiest rank, without its all-to-all.
const learn::Family& family();

/// Throws InputError for an impossible one.
std::shared_ptr<const Operation> operation(const Shape& shape);
const Shape& shape_of(const Query& query);
const Load& load_of(const Query& query);

}  // namespace gemmcast::ops::experts
