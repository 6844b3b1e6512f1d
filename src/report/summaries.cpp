#include "summaries.hpp"

#include <algorithm>
#include <cmath>

#include "forest/random.hpp"
#include "sections.hpp"

namespace gemmcast::report {

double size_of(const Query& query) { return std::cbrt(learn::operations_of(query) / 2); }

Rows sample_of(Rows rows, std::size_t most) {
  if (rows.size() <= most) return rows;
  forest::Random(0).shuffle(rows);
  rows.resize(most);
  return rows;
}

std::vector<std::pair<std::string, Rows>> largest_groups(
    const Rows& rows, const std::function<std::string(const Query&)>& name_of) {
  std::map<std::string, Rows> by_name;
  for (const Measurement* row : rows) by_name[name_of(row->query)].push_back(row);
  std::vector<std::pair<std::string, Rows>> groups(by_name.begin(), by_name.end());
  std::ranges::stable_sort(groups, std::greater(),
                           [](const auto& group) { return group.second.size(); });
  groups.resize(std::min(groups.size(), kMostSeries));
  // Shorter first, so that tile 8 comes before tile 16.
  std::ranges::sort(groups, {},
                    [](const auto& group) { return std::pair(group.first.size(), group.first); });
  return groups;
}

void BySize::add(double size, double value) {
  m_bins[static_cast<int>(std::lround(2 * std::log2(size)))].emplace_back(value, size);
}

Series BySize::quantile(std::string name, double share) const {
  Series series{std::move(name)};
  for (auto [bin, values] : m_bins) {
    const auto place = values.begin() +
                       static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
    std::nth_element(values.begin(), place, values.end());
    series.points.push_back({place->second, place->first});
  }
  return series;
}

void Trace::add(double x, double y) {
  constexpr std::size_t kMostBuckets = 1000;
  if (m_buckets.size() == kMostBuckets && m_buckets.back().count == m_width) {
    for (std::size_t at = 0; at < kMostBuckets / 2; ++at) {
      const Bucket &left = m_buckets[2 * at], &right = m_buckets[2 * at + 1];
      m_buckets[at] = {left.x + right.x, left.y + right.y, left.count + right.count};
    }
    m_buckets.resize(kMostBuckets / 2);
    m_width *= 2;
  }
  if (m_buckets.empty() || m_buckets.back().count == m_width) m_buckets.emplace_back();
  Bucket& last = m_buckets.back();
  last = {last.x + x, last.y + y, last.count + 1};
}

Series Trace::series(std::string name) const {
  Series series{std::move(name)};
  for (const Bucket& bucket : m_buckets)
    series.points.push_back({bucket.x / bucket.count, bucket.y / bucket.count});
  return series;
}

}  // namespace gemmcast::report
