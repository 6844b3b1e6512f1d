#include "all_reduce.hpp"

#include <Eigen/Core>
#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <map>

#include "embedded.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::system {
namespace {

struct StoredCurve {
  std::string fabric;
  double gpus, link_gb_s;
  AllReduceCurve curve;
};

const std::vector<StoredCurve>& stored_curves() {
  static const std::vector<StoredCurve> curves = [] {
    TableReader table("all_reduce.csv", std::string(embedded::all_reduce_csv()), {"fabric"});
    const auto number = [&](std::string_view name) {
      return table.number(table.column(name)).value();
    };
    std::vector<StoredCurve> all;
    while (table.next()) {
      all.push_back({std::string(table.text(table.column("fabric"))),
                     number("gpus"),
                     number("link_gb_s"),
                     {number("start_us"), number("algorithm_gb_s"), number("switch_us"),
                      number("switch_bytes")}});
    }
    return all;
  }();
  return curves;
}

/// Given where the protocol switches, the rest is linear. Reweighting turns least squares into
/// least relative error.
std::pair<double, AllReduceCurve> fit_with_switch(std::span<const CollectiveTiming> timings,
                                                  double switch_bytes, double largest_bytes) {
  Eigen::Vector3d terms = Eigen::Vector3d::Zero();
  Eigen::Vector3d is_free(1, 1, switch_bytes > 1 ? 1 : 0);
  double total_error = 0;
  for (int round = 0; round < 40; ++round) {
    Eigen::Matrix3d curvature = Eigen::Matrix3d::Identity() * 1e-9;
    Eigen::Vector3d slope = Eigen::Vector3d::Zero();
    total_error = 0;
    for (const auto& [bytes, time_ms] : timings) {
      const Eigen::Vector3d row =
          Eigen::Vector3d(1, bytes / largest_bytes, bytes / (bytes + switch_bytes))
              .cwiseProduct(is_free) /
          time_ms;
      const double error = std::abs(row.dot(terms) - 1);
      total_error += error;
      curvature += row * row.transpose() / std::max(error, 0.02);
      slope += row / std::max(error, 0.02);
    }
    terms = curvature.inverse() * slope;
    if (terms[2] < 0 || terms[0] < 0) is_free[is_free[2] > 0 ? 2 : 0] = 0;
    terms = terms.cwiseMax(0);
  }
  return {total_error,
          {1e3 * terms[0], largest_bytes / std::max(terms[1], 1e-6) * 1e-6, 1e3 * terms[2],
           switch_bytes}};
}

}  // namespace

AllReduceCurve fit_all_reduce(std::span<const CollectiveTiming> timings) {
  const auto [smallest, largest] = std::minmax_element(
      timings.begin(), timings.end(),
      [](const auto& left, const auto& right) { return left.bytes < right.bytes; });
  if (timings.empty() || smallest->bytes == largest->bytes)
    throw InputError("an all-reduce needs timings of at least two sizes");
  std::pair<double, AllReduceCurve> best = fit_with_switch(timings, 1, largest->bytes);
  for (int doublings = 11; doublings <= 27; ++doublings) {
    const auto tried = fit_with_switch(timings, std::exp2(doublings), largest->bytes);
    // A switch outside the sizes at hand could not be told from the latency or the bandwidth.
    if (tried.first < best.first && std::exp2(doublings) > smallest->bytes &&
        std::exp2(doublings + 1) < largest->bytes)
      best = tried;
  }
  std::map<double, std::vector<double>> ratios;
  for (const auto& [bytes, time_ms] : timings)
    ratios[bytes].push_back(time_ms / best.second.time_ms(bytes));
  for (auto& [bytes, repeats] : ratios) {
    std::ranges::sort(repeats);
    best.second.corrections.emplace_back(bytes, repeats[(repeats.size() - 1) / 2]);
  }
  return best.second;
}

double AllReduceCurve::time_ms(double bytes) const {
  const double smooth_ms = (latency_us + switch_us * bytes / (bytes + switch_bytes)) * 1e-3 +
                           bytes / (algorithm_gb_s * 1e6);
  if (corrections.empty()) return smooth_ms;
  const auto above =
      std::ranges::lower_bound(corrections, bytes, {}, &std::pair<double, double>::first);
  if (above == corrections.begin() || above == corrections.end())
    return smooth_ms * (above == corrections.end() ? corrections.back() : *above).second;
  const auto below = std::prev(above);
  return smooth_ms * below->second *
         std::pow(above->second / below->second,
                  std::log(bytes / below->first) / std::log(above->first / below->first));
}

AllReduceCurve for_other_count(AllReduceCurve curve, double gpus, double other_gpus) {
  // Measured latencies grow about as the root of the number of GPUs.
  curve.latency_us *= std::pow(other_gpus / gpus, 0.6);
  curve.algorithm_gb_s *= ring_traffic(gpus) / ring_traffic(other_gpus);
  return curve;
}

AllReduceCurve usual_all_reduce(std::string_view fabric, double gpus, double link_gb_s) {
  const StoredCurve& nearest =
      *std::ranges::min_element(stored_curves(), {}, [&](const StoredCurve& stored) {
        return std::abs(std::log(stored.gpus / gpus)) + (stored.fabric == fabric ? 0 : 100);
      });
  AllReduceCurve curve = for_other_count(nearest.curve, nearest.gpus, gpus);
  curve.algorithm_gb_s *= link_gb_s / nearest.link_gb_s;
  return curve;
}

}  // namespace gemmcast::system
