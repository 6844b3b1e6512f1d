// Inference for BoostedTrees. Highway compiles this file once for each instruction set.

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "boosted_trees.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "forest/boosted_predict.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemmcast::forest::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t kGroup = BoostedTrees::kGroupTrees;
// A block's bins and a group's leaves fit in L1 together.
constexpr std::size_t kBlockRows = 256;

HWY_INLINE void bin_row(const BoostedTrees& trees, const float* features, std::int8_t* bins,
                        std::size_t stride) {
  const hn::CappedTag<float, BoostedTrees::kEdgeStride> floats;
  const float* edges = trees.edges.data();
  const std::uint32_t* starts = trees.edge_starts.data();
  const std::size_t feature_count = trees.feature_count();
  for (std::size_t feature = 0; feature < feature_count; ++feature) {
    const auto value = hn::Set(floats, features[feature]);
    std::size_t bin = 0;
    for (std::size_t at = starts[feature]; at < starts[feature + 1]; at += hn::Lanes(floats)) {
      bin += hn::CountTrue(floats, hn::Lt(hn::LoadU(floats, edges + at), value));
    }
    bins[feature * stride] = static_cast<std::int8_t>(bin);
  }
}

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void find_leaves(const BoostedTrees& trees, std::size_t group, const std::int8_t* bins,
                            std::uint8_t* leaves) {
  std::fill_n(leaves, kGroup, 0);
  for (std::size_t level = 0; level < trees.depth; ++level) {
    const std::size_t first = (group * trees.depth + level) * kGroup;
    for (std::size_t tree = 0; tree < kGroup; ++tree) {
      if (bins[trees.split_features[first + tree]] > trees.split_bins[first + tree]) {
        leaves[tree] |= static_cast<std::uint8_t>(1U << level);
      }
    }
  }
}

#else

using Bytes = hn::CappedTag<std::int8_t, kGroup>;
using ByteVector = hn::Vec<Bytes>;
using ByteMask = decltype(hn::Gt(ByteVector{}, ByteVector{}));

/// One row through a group of trees, with a tree in each lane.
HWY_INLINE void find_leaves(const BoostedTrees& trees, std::size_t group, const std::int8_t* bins,
                            std::uint8_t* leaves) {
  const Bytes bytes;
  const hn::RebindToUnsigned<Bytes> unsigned_bytes;
  const std::size_t feature_count = trees.feature_count();
  for (std::size_t tree = 0; tree < kGroup; tree += hn::Lanes(bytes)) {
    auto leaf = hn::Zero(bytes);
    for (std::size_t level = trees.depth; level-- > 0;) {
      const std::size_t at = (group * trees.depth + level) * kGroup + tree;
      const auto feature = hn::BitCast(bytes, hn::LoadU(unsigned_bytes, &trees.split_features[at]));
      const auto within_table = hn::And(feature, hn::Set(bytes, 15));
      auto bin = hn::TableLookupBytes(hn::LoadDup128(bytes, bins), within_table);
      for (std::size_t table = 16; table < feature_count; table += 16) {
        bin =
            hn::IfThenElse(hn::Lt(feature, hn::Set(bytes, static_cast<std::int8_t>(table))), bin,
                           hn::TableLookupBytes(hn::LoadDup128(bytes, bins + table), within_table));
      }
      const auto is_above = hn::Gt(bin, hn::LoadU(bytes, &trees.split_bins[at]));
      leaf = hn::Sub(hn::Add(leaf, leaf), hn::VecFromMask(bytes, is_above));
    }
    hn::StoreU(hn::BitCast(unsigned_bytes, leaf), unsigned_bytes, leaves + tree);
  }
}

/// A shuffle resolves four levels at once; each further level picks between two halves.
template <std::size_t Levels>
HWY_INLINE ByteVector look_up(const std::int8_t* leaves, ByteVector low_bits,
                              const ByteMask* is_above) {
  if constexpr (Levels == 4) {
    return hn::TableLookupBytes(hn::LoadDup128(Bytes(), leaves), low_bits);
  } else {
    return hn::IfThenElse(is_above[Levels - 1],
                          look_up<Levels - 1>(leaves + (1U << (Levels - 1)), low_bits, is_above),
                          look_up<Levels - 1>(leaves, low_bits, is_above));
  }
}

/// A block of rows through a group of trees, with a row in each lane.
template <std::size_t Depth>
void add_group(const BoostedTrees& trees, std::size_t group, const std::int8_t* bins,
               std::size_t rows, float* sums) {
  const Bytes bytes;
  const hn::Repartition<std::int16_t, Bytes> pairs;
  const std::uint8_t* features = &trees.split_features[group * Depth * kGroup];
  const std::int8_t* split_bins = &trees.split_bins[group * Depth * kGroup];
  const std::int8_t* leaves = &trees.leaves[(group * kGroup) << Depth];
  const float scale = trees.group_scales[group];
  for (std::size_t row = 0; row < rows; row += hn::Lanes(bytes)) {
    auto even_rows = hn::Zero(pairs);
    auto odd_rows = hn::Zero(pairs);
    for (std::size_t tree = 0; tree < kGroup; ++tree) {
      std::array<ByteMask, Depth> is_above;
      auto low_bits = hn::Zero(bytes);
#pragma GCC unroll 8
      for (std::size_t step = 1; step <= Depth; ++step) {
        const std::size_t level = Depth - step;
        const std::size_t at = level * kGroup + tree;
        is_above[level] = hn::Gt(hn::LoadU(bytes, bins + features[at] * kBlockRows + row),
                                 hn::Set(bytes, split_bins[at]));
        if (level < 4) {
          low_bits = hn::Sub(hn::Add(low_bits, low_bits), hn::VecFromMask(bytes, is_above[level]));
        }
      }
      const auto values =
          hn::BitCast(pairs, look_up<Depth>(leaves + (tree << Depth), low_bits, is_above.data()));
      even_rows = hn::Add(even_rows, hn::ShiftRight<8>(hn::ShiftLeft<8>(values)));
      odd_rows = hn::Add(odd_rows, hn::ShiftRight<8>(values));
    }
    std::array<std::int16_t, kGroup> totals;
    hn::StoreInterleaved2(even_rows, odd_rows, pairs, totals.data());
    for (std::size_t lane = 0; lane < hn::Lanes(bytes); ++lane) {
      sums[row + lane] += scale * static_cast<float>(totals[lane]);
    }
  }
}

#endif

float predict_row(const BoostedTrees& trees, const float* features) {
  alignas(16) std::array<std::int8_t, BoostedTrees::kMostFeatures> bins{};
  bin_row(trees, features, bins.data(), 1);
  float sum = 0;
  for (std::size_t group = 0; group < trees.group_scales.size(); ++group) {
    std::array<std::uint8_t, kGroup> leaves;
    find_leaves(trees, group, bins.data(), leaves.data());
    const std::int8_t* values = &trees.leaves[(group * kGroup) << trees.depth];
    int total = 0;
    for (const std::uint8_t leaf : leaves) {
      total += values[leaf];
      values += std::size_t{1} << trees.depth;
    }
    sum += trees.group_scales[group] * static_cast<float>(total);
  }
  return sum;
}

void predict_rows(const BoostedTrees& trees, const Matrix& features, float* outputs) {
  std::size_t first = 0;
#if HWY_TARGET != HWY_SCALAR
  static constexpr std::array kByDepth{add_group<4>, add_group<5>, add_group<6>, add_group<7>,
                                       add_group<8>};
  // Below this many rows the empty lanes cost more than the rows do one by one.
  constexpr std::size_t kFewRows = 6;
  std::vector<std::int8_t> bins;
  while (features.rows() - first >= kFewRows) {
    bins.resize(trees.feature_count() * kBlockRows);
    const std::size_t rows = std::min(kBlockRows, features.rows() - first);
    for (std::size_t row = 0; row < rows; ++row) {
      bin_row(trees, features.row(first + row).data(), &bins[row], kBlockRows);
    }
    std::array<float, kBlockRows> sums{};
    for (std::size_t group = 0; group < trees.group_scales.size(); ++group) {
      kByDepth[trees.depth - 4](trees, group, bins.data(), rows, sums.data());
    }
    std::copy_n(sums.begin(), rows, outputs + first);
    first += rows;
  }
#endif
  for (; first < features.rows(); ++first) {
    outputs[first] = predict_row(trees, features.row(first).data());
  }
}

}  // namespace gemmcast::forest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemmcast::forest {

HWY_EXPORT(predict_row);
HWY_EXPORT(predict_rows);

float BoostedTrees::predict(std::span<const float> features) const {
  if (features.size() < feature_count()) throw std::invalid_argument("too few features");
  return HWY_DYNAMIC_DISPATCH(predict_row)(*this, features.data());
}

std::vector<float> BoostedTrees::predict(const Matrix& features) const {
  if (features.columns() < feature_count()) throw std::invalid_argument("too few features");
  std::vector<float> outputs(features.rows());
  HWY_DYNAMIC_DISPATCH(predict_rows)(*this, features, outputs.data());
  return outputs;
}

bool BoostedTrees::is_well_formed() const {
  if (depth < 4 || depth > 8 || feature_count() == 0 || feature_count() > kMostFeatures ||
      edge_starts.size() != feature_count() + 1 || edge_starts.back() != edges.size() ||
      split_features.size() != tree_count() * depth || split_bins.size() != split_features.size() ||
      leaves.size() != tree_count() << depth) {
    return false;
  }
  for (std::size_t feature = 0; feature < feature_count(); ++feature) {
    if (edge_starts[feature] > edge_starts[feature + 1]) return false;
    const std::size_t count = edge_starts[feature + 1] - edge_starts[feature];
    if (count > kMostBins || count % kEdgeStride != 0) return false;
  }
  return std::all_of(split_features.begin(), split_features.end(),
                     [&](std::uint8_t feature) { return feature < feature_count(); }) &&
         std::all_of(group_scales.begin(), group_scales.end(),
                     [](float scale) { return std::isfinite(scale); });
}

}  // namespace gemmcast::forest
#endif
