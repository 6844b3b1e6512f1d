#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace gemmcast::simulator {

/// Times, in bins that are under 1% wide, so that its memory does not grow with their number.
class Histogram {
 public:
  void add(double time_ms) {
    Bin& bin = m_bins[key_of(std::clamp(time_ms, kLeastMs, kMostMs)) - key_of(kLeastMs)];
    for (Bin* each : {&bin, &m_all}) {
      each->count += 1;
      each->sum_ms += time_ms;
    }
  }

  [[nodiscard]] bool empty() const { return m_all.count == 0; }
  [[nodiscard]] double mean_ms() const { return m_all.sum_ms / m_all.count; }
  /// The mean of the bin in which that share of the times is reached.
  [[nodiscard]] double quantile_ms(double share) const {
    double count = 0;
    const Bin& bin = *std::ranges::find_if(
        m_bins, [&](const Bin& each) { return (count += each.count) >= share * m_all.count; });
    return bin.sum_ms / bin.count;
  }

 private:
  struct Bin {
    double count = 0, sum_ms = 0;
  };

  static constexpr double kLeastMs = 0x1p-6, kMostMs = 0x1p34;
  /// A double's exponent and first seven bits.
  static std::uint64_t key_of(double time_ms) {
    return std::bit_cast<std::uint64_t>(time_ms) >> 45U;
  }

  std::vector<Bin> m_bins = std::vector<Bin>(key_of(kMostMs) - key_of(kLeastMs) + 1);
  Bin m_all;
};

}  // namespace gemmcast::simulator
