#include <algorithm>
#include <stdexcept>

#include "for_each_block.hpp"
#include "kernels.hpp"
#include "scratch.hpp"

namespace gemmcast::cpu {
namespace {

using Size = std::int64_t;

template <typename T>
void copy_tile(const T* from, Size row_stride, Size column_stride, Size rows, Size columns, T* to,
               Size edge) {
  for (Size row = 0; row < rows; ++row) {
    for (Size column = 0; column < columns; ++column)
      to[row * edge + column] = from[row * row_stride + column * column_stride];
  }
}

template <typename T>
void add_product(const T* __restrict a, const T* __restrict b, T* __restrict sums, Size rows,
                 Size columns, Size depth, Size edge) {
  for (Size row = 0; row < rows; ++row) {
    for (Size step = 0; step < depth; ++step) {
      for (Size column = 0; column < columns; ++column)
        sums[row * edge + column] += a[row * edge + step] * b[step * edge + column];
    }
  }
}

template <typename T>
void multiply(const Gemm& gemm, const Matrices& matrices, Size edge, int threads) {
  const Size row_tiles = (gemm.m + edge - 1) / edge;
  const Size column_tiles = (gemm.n + edge - 1) / edge;
  const Size a_row_stride = gemm.a_is_row_major() ? gemm.k : 1;
  const Size a_step = gemm.a_is_row_major() ? 1 : gemm.m;
  const Size b_step = gemm.b_is_row_major() ? gemm.n : 1;
  const Size b_column_stride = gemm.b_is_row_major() ? 1 : gemm.k;
  const auto alpha = static_cast<T>(gemm.alpha);
  const auto beta = static_cast<T>(gemm.beta);
  for_each_block(gemm.batch * row_tiles * column_tiles, threads, [&](Size index) {
    thread_local Scratch scratch;
    T* a_tile = scratch.get<T>(3 * edge * edge);
    T* b_tile = a_tile + edge * edge;
    T* sums = b_tile + edge * edge;
    const Size matrix = index / (row_tiles * column_tiles);
    const Size first_row = index / column_tiles % row_tiles * edge;
    const Size first_column = index % column_tiles * edge;
    const Size rows = std::min(edge, gemm.m - first_row);
    const Size columns = std::min(edge, gemm.n - first_column);
    const T* a =
        static_cast<const T*>(matrices.a) + matrix * gemm.m * gemm.k + first_row * a_row_stride;
    const T* b = static_cast<const T*>(matrices.b) + matrix * gemm.k * gemm.n +
                 first_column * b_column_stride;
    std::fill_n(sums, rows * edge, T{0});
    for (Size step = 0; step < gemm.k; step += edge) {
      const Size depth = std::min(edge, gemm.k - step);
      copy_tile(a + step * a_step, a_row_stride, a_step, rows, depth, a_tile, edge);
      copy_tile(b + step * b_step, b_step, b_column_stride, depth, columns, b_tile, edge);
      add_product(a_tile, b_tile, sums, rows, columns, depth, edge);
    }
    T* c = static_cast<T*>(matrices.c) + (matrix * gemm.m + first_row) * gemm.n + first_column;
    for (Size row = 0; row < rows; ++row, c += gemm.n) {
      for (Size column = 0; column < columns; ++column) {
        const T product = alpha * sums[row * edge + column];
        c[column] = beta == 0 ? product : product + beta * c[column];
      }
    }
  });
}

}  // namespace

void tiled_gemm(const Gemm& gemm, const Matrices& matrices, int tile, int threads) {
  if (tile < 1 || threads < 1 || (gemm.dtype != Dtype::fp32 && gemm.dtype != Dtype::fp64))
    throw std::invalid_argument("the tiled kernel takes fp32 or fp64, a tile and threads from 1");
  (gemm.dtype == Dtype::fp64 ? multiply<double> : multiply<float>)(gemm, matrices, tile, threads);
}

}  // namespace gemmcast::cpu
