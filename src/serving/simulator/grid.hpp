#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

namespace gemmcast::simulator {

/// A dear function of a size from 1 up. It is computed where it is first needed among 1, 1.5, 2, 3,
/// 4, 6 and so on, and is linear between those.
class Grid {
 public:
  /// Up to 2^40.
  static constexpr std::size_t kNodes = 82;

  struct Place {
    std::size_t node;
    /// Of the way to the next.
    double share;
  };

  explicit Grid(std::function<double(double size)> compute) : m_compute(std::move(compute)) {}

  /// A double's exponent and first bit are the node's number.
  static Place place_of(double size) {
    constexpr std::uint64_t kRest = (std::uint64_t{1} << kRestBits) - 1;
    const auto bits = std::bit_cast<std::uint64_t>(size < 1 ? 1 : size > 0x1p40 ? 0x1p40 : size);
    return {(bits >> kRestBits) - kFirst, static_cast<double>(bits & kRest) * 0x1p-51};
  }
  static double size_at(std::size_t node) {
    return std::bit_cast<double>((node + kFirst) << kRestBits);
  }

  double at(Place place) {
    const double low = at_node(place.node);
    return place.share == 0 ? low : low + place.share * (at_node(place.node + 1) - low);
  }
  double at(double size) { return at(place_of(size)); }

 private:
  static constexpr unsigned kRestBits = 51;
  static constexpr std::uint64_t kFirst = std::bit_cast<std::uint64_t>(1.0) >> kRestBits;

  double at_node(std::size_t node) {
    double& value = m_values[node];
    if (std::isnan(value)) value = m_compute(size_at(node));
    return value;
  }

  std::function<double(double)> m_compute;
  std::vector<double> m_values = std::vector<double>(kNodes, NAN);
};

/// The same of two sizes.
class Grid2 {
 public:
  explicit Grid2(const std::function<double(double, double)>& compute) {
    m_rows.reserve(Grid::kNodes);
    for (std::size_t node = 0; node < Grid::kNodes; ++node)
      m_rows.emplace_back([=](double second) { return compute(Grid::size_at(node), second); });
  }

  double at(double first, double second) {
    const Grid::Place row = Grid::place_of(first), column = Grid::place_of(second);
    const double low = m_rows[row.node].at(column);
    return row.share == 0 ? low : low + row.share * (m_rows[row.node + 1].at(column) - low);
  }

 private:
  std::vector<Grid> m_rows;
};

}  // namespace gemmcast::simulator
