#pragma once

#include "cluster/fabric.hpp"
#include "learn/family.hpp"

namespace gemmcast::ops {

/// NCCL's collectives among GPUs, within a node and between nodes.
const learn::Family& collective_family();

namespace collective {

enum class Kind : std::uint8_t { all_reduce, all_gather, reduce_scatter, all_to_all, send_recv };

/// Empty for a name that is neither ours nor nccl-tests'.
std::optional<Kind> find_kind(std::string_view name);

struct Shape {
  Kind kind = Kind::all_reduce;
  /// Of the whole buffer on one GPU.
  double bytes = 0;
  std::int64_t gpus = 2;
  /// How far apart the GPUs lie.
  std::int64_t stride = 1;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 mistakes the 0 that it compares with.
  auto operator<=>(const Shape&) const = default;
};

std::shared_ptr<const Operation> operation(const Shape& shape, const Fabric& fabric);

}  // namespace collective
}  // namespace gemmcast::ops
