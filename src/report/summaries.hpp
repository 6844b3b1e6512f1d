#pragma once

// Ways to draw many rows with few points.

#include <functional>
#include <map>

#include "learn/family.hpp"
#include "learn/model.hpp"
#include "page.hpp"

namespace gemmcast::report {

/// As many as there are colours.
inline constexpr std::size_t kMostSeries = 8;
inline constexpr std::size_t kMostDots = 2000;

inline const Axis kSizeAxis{"Size: the cube root of the multiply-adds", true};

double size_of(const Query& query);

/// At most `most`, drawn at random but always the same.
Rows sample_of(Rows rows, std::size_t most);

/// The groups with most rows, in natural order of name.
std::vector<std::pair<std::string, Rows>> largest_groups(
    const Rows& rows, const std::function<std::string(const Query&)>& name_of);

/// Gathers values by size, in half doublings.
class BySize {
 public:
  void add(double size, double value);
  [[nodiscard]] Series quantile(std::string name, double share) const;

 private:
  std::map<int, std::vector<std::pair<double, double>>> m_bins;
};

}  // namespace gemmcast::report
