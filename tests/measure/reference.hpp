#pragma once

#include <cstddef>

#include "measure/elements.hpp"

namespace gemmcast::test {

/// The definition of a GEMM, on the encodings that the protocol uses.
inline void multiply_plainly(const Gemm& gemm, const std::byte* a, const std::byte* b,
                             std::byte* c) {
  const measure::Encoding operand = measure::operand_encoding(gemm.dtype);
  const measure::Encoding result = measure::result_encoding(gemm.dtype);
  const auto [m, n, k] = std::tuple{gemm.m, gemm.n, gemm.k};
  for (std::int64_t element = 0; element < gemm.batch * m * n; ++element) {
    const std::int64_t matrix = element / (m * n);
    const std::int64_t row = element / n % m;
    const std::int64_t column = element % n;
    double sum = 0;
    for (std::int64_t step = 0; step < k; ++step) {
      sum += load(operand, a,
                  matrix * m * k + (gemm.a_is_row_major() ? row * k + step : step * m + row)) *
             load(operand, b,
                  matrix * k * n + (gemm.b_is_row_major() ? step * n + column : column * k + step));
    }
    store(result, c, element,
          gemm.alpha * sum + (gemm.beta == 0 ? 0 : gemm.beta * load(result, c, element)));
  }
}

}  // namespace gemmcast::test
