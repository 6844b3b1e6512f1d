#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace gemmcast::forest {

/// SplitMix64. The standard distributions differ between libraries, and a seed must give the same
/// model everywhere.
class Random {
 public:
  /// Each `stream` of one seed is independent, so work can be shared among threads in any order.
  explicit Random(std::uint64_t seed, std::uint64_t stream = 0)
      : m_state(mix(mix(seed + kStep) ^ stream)) {}

  std::uint64_t next() { return mix(m_state += kStep); }
  /// In [0, bound), for bounds below 2^32.
  std::size_t below(std::size_t bound) { return ((next() >> 32U) * bound) >> 32U; }
  /// In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11U) * 0x1p-53; }

  template <typename Item>
  void shuffle(std::vector<Item>& items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

  /// A stream number for a name.
  static std::uint64_t stream_of(std::string_view name) {
    std::uint64_t stream = 0;
    for (const char letter : name)
      stream = mix(stream + kStep + static_cast<unsigned char>(letter));
    return stream;
  }

 private:
  static constexpr std::uint64_t kStep = 0x9E3779B97F4A7C15ULL;

  static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9ULL;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBULL;
    return bits ^ (bits >> 31U);
  }

  std::uint64_t m_state;
};

}  // namespace gemmcast::forest
