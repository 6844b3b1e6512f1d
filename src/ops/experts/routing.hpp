#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace gemmcast::ops::experts {

struct Shape;

/// How tokens choose their experts.
struct Routing {
  enum class Kind : std::uint8_t { balanced, random, power_law };

  Kind kind = Kind::balanced;
  /// Of the power law that the experts' loads follow.
  double exponent = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that it compares with.
  auto operator<=>(const Routing&) const = default;
};

/// Throws InputError.
Routing parse_routing(std::string_view text);
std::string routing_text(const Routing& routing);

/// What the busiest rank can expect. A row is one token at one expert.
struct Load {
  double rows = 0;
  /// Its experts that have any.
  double touched = 0;
  /// At the busiest expert.
  double most_rows = 0;
};

Load busiest_load(const Shape& shape);

}  // namespace gemmcast::ops::experts
