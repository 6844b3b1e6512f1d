// The loops of `blocked` around its register blocks. Highway compiles this file once for each
// instruction set.

#include <algorithm>
#include <chrono>
#include <tuple>

#include "blocked_plan.hpp"
#include "for_each_block.hpp"
#include "scratch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/blocked.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "blocked_packing-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmcast::cpu::HWY_NAMESPACE {

/// One product, or one thread's block of it.
template <typename T>
struct Product {
  View<T> a;
  View<T> b;
  T* c;
  Size c_stride;
  Size m, n, k;
  T alpha, beta;
};

Size round_up(Size size, Size unit) { return (size + unit - 1) / unit * unit; }

/// One step along k of B: its first columns where they lie, and the rest packed.
template <typename T>
struct Panels {
  View<T> direct;
  Size direct_columns;
  const T* packed;
  Size columns;
  Size width;
};

/// The rows of one register block, across all the columns.
template <typename T>
HWY_INLINE void sweep_columns(Tile<T> tile, Size rows, const Panels<T>& b, Prefetcher& next_a,
                              Prefetcher& next_b) {
  const TileKernel<T> whole = outer_kernel<T>(rows, b.width / kLanes<T>);
  for (Size column = 0; column < b.columns; column += b.width, tile.c += b.width) {
    const bool is_direct = column < b.direct_columns;
    tile.b =
        is_direct ? b.direct.data + column : b.packed + (column - b.direct_columns) * tile.depth;
    tile.b_stride = is_direct ? b.direct.row_stride : b.width;
    tile.columns = std::min(b.width, b.columns - column);
    next_a.take_turn();
    next_b.take_turn();
    (tile.columns == b.width
         ? whole
         : outer_kernel<T>(rows, (tile.columns + kLanes<T> - 1) / kLanes<T>))(tile);
  }
}

template <typename T>
void multiply_by_outer_products(const Product<T>& block, const BlockedPlan& plan) {
  thread_local Scratch a_scratch;
  thread_local Scratch b_scratch;
  const Size height = plan.blocking.register_rows;
  const Size width = plan.blocking.register_columns;
  const Size most_depth = std::min(plan.blocking.depth, block.k);
  // Loading the last part of a vector could run off the end of B, so that panel is always packed.
  const Size direct_columns = plan.path == Path::packed  ? 0
                              : block.n % kLanes<T> == 0 ? block.n
                                                         : block.n / width * width;
  T* packed_b = b_scratch.get<T>(most_depth * round_up(block.n - direct_columns, width));
  // Columns of A that lie far apart would each take a cache line, and evict one another.
  const bool packs_a =
      block.a.column_stride > 1 && block.a.column_stride * most_depth * Size{sizeof(T)} > 24 << 10;
  constexpr Size kPanelsOfA = 8;
  const Size strip = packs_a ? kPanelsOfA * height : height;
  const Size panel_size = most_depth * height + Size{2} * kMostRegisterRows;
  T* packed_a = a_scratch.get<T>(packs_a ? kPanelsOfA * panel_size : 0);
  const Size column_turns = (block.n + width - 1) / width;
  Prefetcher next_a;
  Prefetcher next_b;

  for (Size step = 0; step < block.k; step += most_depth) {
    const Size depth = std::min(most_depth, block.k - step);
    const Size next_depth = std::min(most_depth, block.k - step - depth);
    if (direct_columns < block.n)
      pack_b(block.b.from(step, direct_columns), depth, block.n - direct_columns, width, packed_b);
    if (plan.prefetches_b && next_depth > 0)
      next_b.aim(block.b.from(step + depth, 0), next_depth, block.n,
                 column_turns * ((block.m + height - 1) / height));
    const Panels<T> panels{block.b.from(step, 0), direct_columns, packed_b, block.n, width};
    Tile<T> tile{.a_row_stride = packs_a ? 1 : block.a.row_stride,
                 .a_step = packs_a ? height : block.a.column_stride,
                 .c_stride = block.c_stride,
                 .depth = depth,
                 .alpha = block.alpha,
                 .beta = step == 0 ? block.beta : 1};
    for (Size first = 0, last = 0; first < block.m; first = last) {
      // One or two last rows could not hide the latency of their sums, so they get more.
      const Size left = block.m - first;
      last = first + (!packs_a && left > height && left <= height + 2 ? (left + 1) / 2
                                                                      : std::min(left, strip));
      if (packs_a)
        pack_a(block.a.from(first, step), last - first, depth, height, panel_size, packed_a);
      if (plan.prefetches_a && (last < block.m || next_depth > 0)) {
        const Size next_row = last < block.m ? last : 0;
        next_a.aim(block.a.from(next_row, last < block.m ? step : step + depth),
                   std::min(strip, block.m - next_row), last < block.m ? depth : next_depth,
                   column_turns * (strip / height));
      }
      for (Size row = first; row < last; row += height) {
        tile.a =
            packs_a ? packed_a + (row - first) / height * panel_size : block.a.from(row, step).data;
        tile.c = block.c + row * block.c_stride;
        sweep_columns(tile, std::min(height, last - row), panels, next_a, next_b);
      }
    }
  }
}

/// A's rows, running along k: as they lie, or else copied so.
template <typename T>
View<T> along_k(View<T> a, Size rows, Size depth, Scratch& scratch) {
  if (a.column_stride == 1) return a;
  T* copy = scratch.get<T>(rows * depth);
  transpose(a.data, a.column_stride, depth, rows, copy, depth);
  return {copy, depth, 1};
}

template <typename T>
void multiply_by_dot_products(const Product<T>& block, Size most_depth) {
  thread_local Scratch a_scratch;
  thread_local Scratch b_scratch;
  for (Size step = 0, depth = 0; step < block.k; step += depth) {
    // No stretch may be left that is shorter than a vector.
    depth = block.k - step < most_depth + kLanes<T> ? block.k - step : most_depth;
    const View<T> a = along_k(block.a.from(0, step), block.m, depth, a_scratch);
    const View<T> b = along_k(block.b.transposed().from(0, step), block.n, depth, b_scratch);
    Tile<T> tile{.a_row_stride = a.row_stride,
                 .b_stride = b.row_stride,
                 .c_stride = block.c_stride,
                 .depth = depth,
                 .alpha = block.alpha,
                 .beta = step == 0 ? block.beta : 1};
    const auto run = [&](Size row, Size column, Size rows, Size columns) {
      tile.a = a.from(row, 0).data;
      tile.b = b.from(column, 0).data;
      tile.c = block.c + row * block.c_stride + column;
      tile.columns = columns;
      dot_kernel<T>(rows, columns)(tile);
    };
    // The long side is outermost, so that the large operand is read once.
    if (block.m <= block.n) {
      for (Size column = 0; column < block.n;) {
        const Size columns = block.m == 1 && block.n - column >= kDotLines
                                 ? kDotLines
                                 : std::min<Size>(kDotColumns, block.n - column);
        for (Size row = 0; row < block.m; row += kDotRows)
          run(row, column, std::min<Size>(kDotRows, block.m - row), columns);
        column += columns;
      }
    } else {
      for (Size row = 0; row < block.m;) {
        const Size rows = block.n == 1 && block.m - row >= kDotLines
                              ? kDotLines
                              : std::min<Size>(kDotRows, block.m - row);
        for (Size column = 0; column < block.n; column += kDotColumns)
          run(row, column, rows, std::min<Size>(kDotColumns, block.n - column));
        row += rows;
      }
    }
  }
}

template <typename T>
void multiply_mirrored(const Product<T>& block, const BlockedPlan& plan) {
  thread_local Scratch scratch;
  T* sums = scratch.get<T>(block.m * block.n);
  multiply_by_outer_products<T>({block.b.transposed(), block.a.transposed(), sums, block.m, block.n,
                                 block.m, block.k, block.alpha, 0},
                                plan);
  for (Size row = 0; row < block.m; ++row) {
    T* c = block.c + row * block.c_stride;
    for (Size column = 0; column < block.n; ++column) {
      const T sum = sums[column * block.m + row];
      c[column] = block.beta == 0 ? sum : sum + block.beta * c[column];
    }
  }
}

/// Shares the blocks of C among the threads.
template <typename T>
void multiply_blocks(const Product<T>& whole, Size batch, const BlockedPlan& plan, int threads) {
  const bool is_mirrored = plan.path == Path::mirrored;
  const Size rows = std::min(whole.m, is_mirrored ? plan.blocking.columns : plan.blocking.rows);
  const Size columns = std::min(whole.n, is_mirrored ? plan.blocking.rows : plan.blocking.columns);
  const Size row_blocks = (whole.m + rows - 1) / rows;
  const Size column_blocks = (whole.n + columns - 1) / columns;
  for_each_block(batch * row_blocks * column_blocks, threads, [&](Size index) {
    const Size matrix = index / (row_blocks * column_blocks);
    const Size row = index / column_blocks % row_blocks * rows;
    const Size column = index % column_blocks * columns;
    Product<T> block = whole;
    block.a.data = whole.a.from(row, 0).data + matrix * whole.m * whole.k;
    block.b.data = whole.b.from(0, column).data + matrix * whole.k * whole.n;
    block.c += (matrix * whole.m + row) * whole.n + column;
    block.m = std::min(rows, whole.m - row);
    block.n = std::min(columns, whole.n - column);
    if (plan.path == Path::dot) return multiply_by_dot_products(block, plan.blocking.depth);
    if (is_mirrored) return multiply_mirrored(block, plan);
    multiply_by_outer_products(block, plan);
  });
}

/// The first slice of k goes to C, and the others to copies that are then added to it.
template <typename T>
void multiply_slices(const Product<T>& whole, const BlockedPlan& plan) {
  thread_local Scratch scratch;
  const Size elements = whole.m * whole.n;
  const Size copy_size = round_up(elements, 16);
  T* copies = scratch.get<T>((plan.slices - 1) * copy_size);
  for_each_block(plan.slices, plan.slices, [&](Size index) {
    // Slices begin on whole cache lines.
    const auto start = [&](Size at) {
      return at == plan.slices ? whole.k : whole.k / plan.slices / 16 * 16 * at;
    };
    Product<T> slice = whole;
    slice.a = whole.a.from(0, start(index));
    slice.b = whole.b.from(start(index), 0);
    slice.k = start(index + 1) - start(index);
    if (index > 0)
      std::tie(slice.c, slice.beta) = std::pair(copies + (index - 1) * copy_size, T{0});
    multiply_blocks(slice, 1, plan, 1);
  });
  for (const T* copy = copies; copy < copies + (plan.slices - 1) * copy_size; copy += copy_size) {
    for (Size at = 0; at < elements; ++at) whole.c[at] += copy[at];
  }
}

template <typename T>
void multiply(const Gemm& gemm, const Matrices& matrices, const BlockedPlan& plan) {
  const auto* a = static_cast<const T*>(matrices.a);
  const auto* b = static_cast<const T*>(matrices.b);
  const Product<T> whole{gemm.a_is_row_major() ? View<T>{a, gemm.k, 1} : View<T>{a, 1, gemm.m},
                         gemm.b_is_row_major() ? View<T>{b, gemm.n, 1} : View<T>{b, 1, gemm.k},
                         static_cast<T*>(matrices.c),
                         gemm.n,
                         gemm.m,
                         gemm.n,
                         gemm.k,
                         static_cast<T>(gemm.alpha),
                         static_cast<T>(gemm.beta)};
  if (plan.slices > 1) return multiply_slices(whole, plan);
  multiply_blocks(whole, gemm.batch, plan, plan.threads);
}

void multiply_any(const Gemm& gemm, const Matrices& matrices, const BlockedPlan& plan) {
  (gemm.dtype == Dtype::fp64 ? multiply<double> : multiply<float>)(gemm, matrices, plan);
}

VectorUnit own_unit() {
  return {hwy::TargetName(HWY_TARGET), static_cast<int>(kLanes<float> * sizeof(float)), kRegisters};
}

/// The register block itself, on operands in L1: the most that any GEMM here can reach.
double block_flops() {
  constexpr Size kRows = 6;
  constexpr Size kColumns = (kRegisters >= 32 ? 4 : 2) * kLanes<float>;
  constexpr Size kDepth = 1024;
  constexpr int kCalls = 8;
  HWY_ALIGN float operands[kDepth + kColumns] = {};
  HWY_ALIGN float c[kRows * kColumns] = {};
  const Tile<float> tile{operands, 0, 1, operands, 0, c, kColumns, kDepth, kColumns, 1, 0};
  // Through a volatile, so that the compiler cannot see that the operands are all alike.
  const volatile TileKernel<float> kernel = outer_kernel<float>(kRows, kColumns / kLanes<float>);
  // The first call wakes the wide units, and brings the operands in.
  kernel(tile);
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < kCalls; ++call) kernel(tile);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  return 2.0 * kRows * kColumns * kDepth * kCalls / took.count();
}

float sum_floats(const float* values, std::size_t count) {
  const hn::ScalableTag<float> d;
  // Four streams, as a GEMM has.
  const std::size_t quarter = count / 4 / kLanes<float> * kLanes<float>;
  auto low = hn::Zero(d);
  auto high = hn::Zero(d);
  for (const float* at = values; at < values + quarter; at += kLanes<float>) {
    low = hn::Add(low, hn::Add(hn::LoadU(d, at), hn::LoadU(d, at + quarter)));
    high = hn::Add(high, hn::Add(hn::LoadU(d, at + 2 * quarter), hn::LoadU(d, at + 3 * quarter)));
  }
  return hn::GetLane(hn::SumOfLanes(d, hn::Add(low, high)));
}

}  // namespace gemmcast::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemmcast::cpu {

HWY_EXPORT(multiply_any);
HWY_EXPORT(own_unit);
HWY_EXPORT(block_flops);
HWY_EXPORT(sum_floats);

void run_blocked(const Gemm& gemm, const Matrices& matrices, const BlockedPlan& plan) {
  HWY_DYNAMIC_DISPATCH(multiply_any)(gemm, matrices, plan);
}

VectorUnit vector_unit() { return HWY_DYNAMIC_DISPATCH(own_unit)(); }

double probe_flops() { return HWY_DYNAMIC_DISPATCH(block_flops)(); }

float sum_of(const float* values, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(sum_floats)(values, count);
}

}  // namespace gemmcast::cpu
#endif
