#pragma once

#include "learn/family.hpp"

namespace gemmcast::ops::attention {

/// Of one sequence. The query has the batch and the dtype.
struct Shape {
  std::int64_t queries = 1;
  /// They include the queries, which come last.
  std::int64_t keys = 1;
  std::int64_t heads = 1, kv_heads = 1, head_dim = 1, value_dim = 1;
  /// The most keys that a query sees; 0 for all.
  std::int64_t window = 0;
  /// The values are a part of the keys, so only the keys are cached.
  bool is_latent = false;
  bool is_causal = true;
  bool is_backward = false;
  Dtype kv_dtype = Dtype::fp16;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that it compares with.
  auto operator<=>(const Shape&) const = default;
  [[nodiscard]] bool is_decode() const { return queries == 1 && !is_backward; }
  /// A few queries over a longer cache, as a draft has, go to the decoding kernel, whose tiles
  /// hold them as further heads of their group.
  [[nodiscard]] Shape as_run() const;
  /// What the mask leaves a query: at most, and on average.
  [[nodiscard]] double most_keys() const;
  [[nodiscard]] double mean_keys() const;
  /// Those that any query sees.
  [[nodiscard]] double read_keys() const;
  /// Of one token and one KV head.
  [[nodiscard]] double cached_bytes() const;
};

/// Fused attention, with its write to the KV cache.
const learn::Family& family();

/// Throws InputError for an impossible one.
std::shared_ptr<const Operation> operation(const Shape& shape);
const Shape& shape_of(const Query& query);
/// Its `as_run`.
const Shape& kernel_shape_of(const Query& query);

}  // namespace gemmcast::ops::attention
