#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "backend.hpp"

namespace gemmcast::measure {

/// Memory for the copies of the operands that the query's regime calls for.
double rotation_bytes(const Query& query);
/// Only once `rotation_bytes` is known to fit in memory.
Rotation rotation_of(const Query& query);

/// Seeded random operands, or zeros, and what a correct kernel makes of them.
///
/// Each matrix repeats a pattern of its own, so gigabytes are filled at the device's speed and the
/// reference needs no copy of them. The lengths are primes, so a wrong stride reads other values.
class OperandSource {
 public:
  explicit OperandSource(std::uint64_t seed) : m_seed(seed) {}

  /// Fills all copies. Where beta is 0, C is poisoned.
  void place(Backend& backend, const Query& query, const Rotation& rotation);
  /// After one launch on the first copy: what is wrong with C, or nothing.
  std::string fault_in_result(Backend& backend, const Query& query, const Rotation& rotation);

 private:
  struct Pattern {
    std::vector<std::byte> bytes;
    std::vector<double> values;
  };
  /// A, B and C.
  using Patterns = std::array<Pattern, 3>;
  struct Reference;

  const Patterns& patterns_of(const Query& query);
  static Reference reference_at(const Gemm& gemm, const Patterns& patterns, std::size_t element);

  std::uint64_t m_seed;
  std::map<std::pair<Dtype, OperandValues>, Patterns> m_patterns;
};

}  // namespace gemmcast::measure
