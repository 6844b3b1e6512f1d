#pragma once

// What the importers of timings and calls share.

#include <unordered_map>

#include "reading.hpp"

namespace gemmcast::importers {

/// The first columns of every file of timings.
inline const std::string kTimingColumns =
    "source device dtype kernel regime batch m n k layout c_layout tile_m tile_n tile_k stages "
    "split_k alpha beta weights accumulate timer operands runtime_ms x_line";

inline const std::string kCallColumns =
    "dtype batch m n k layout c_layout beta accumulate count x_kernel x_line";

void set_shape(Reading& reading, const Gemm& gemm);

/// Sets the source, device, regime, timer and line. Benchmarks divide a loop's time, unless they
/// time single calls. `named` is what the file calls its GPU. Throws InputError when that does not
/// settle it and no device was given.
void set_origin(Reading& reading, std::string_view source, std::string_view named,
                Regime regime = Regime::burst, std::int64_t line = 0);

/// From BLAS's two transposition flags.
Layout blas_layout(bool transposes_a, bool transposes_b);

/// Counts the calls of each distinct GEMM, in order of first appearance.
class CallCounter {
 public:
  /// `describe_kernel` is asked only for a GEMM that is new.
  void add(
      const Gemm& gemm, bool c_is_column_major, std::int64_t line,
      const std::function<std::string()>& describe_kernel = [] { return ""; });
  void emit(Reading& reading) const;

 private:
  struct Call {
    Gemm gemm;
    bool c_is_column_major;
    std::int64_t line;
    std::string kernel;
    std::int64_t count = 0;
  };

  std::vector<Call> m_calls;
  std::unordered_map<std::string, std::size_t> m_place_of;
};

}  // namespace gemmcast::importers
