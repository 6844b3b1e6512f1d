#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmcast/measuring.hpp"

namespace gemmcast::measure {

/// `I/N`. I may count from 0 or from 1, as shard N is shard 0.
Shard parse_shard(std::string_view text);

/// The shard of this Slurm array task; the whole sweep outside one. `variable` is like getenv.
Shard shard_of_array_task(const std::function<const char*(const char*)>& variable);

/// Puts the shard's index in place of `{shard}`.
std::string shard_path(std::string path, Shard shard);

struct ArrayJob {
  /// The program and its arguments, without `--shard` and `-o`.
  std::vector<std::string> command;
  std::string folder;
  /// Each task writes a file of its own, named after this one.
  std::string output;
  std::size_t tasks = 1;
  double task_s = 0;
  int cpus_per_task = 1;
  bool needs_gpu = false;
};

/// A script for `sbatch`. Every word of the command is quoted, so none can run as shell code.
std::string sbatch_script(const ArrayJob& job);

}  // namespace gemmcast::measure
