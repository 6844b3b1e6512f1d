#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gemmcast {
struct Model;
}

namespace gemmcast::cli {

/// The command line as typed. Values stay text, so that the parsers for files judge them too.
struct Arguments {
  using Value = std::optional<std::string>;

  std::string command;
  /// Shapes, files or a device name, as the command has it.
  std::vector<std::string> operands;
  std::vector<std::string> device_files;
  Value format, model, input, output;
  Value device, dtype, layout, batch, regime, kernel, tile, stages, split_k, beta, power_limit,
      clock;
  Value preset, seed, threads, split, folds, repeats, show;
  Value operand_values, kernel_threads, alpha, warps, registers, budget, point_budget, soak, shard,
      sbatch;
  Value objective, top, verify, emit, candidates, cover, sweep, values, max_slowdown;
  Value as, from, to, interval;
  Value mode, batches, seq, new_tokens, image_size, memory_format, stack, attention, weight_bits,
      optimizer, order, constants, fit;
  Value gpus, link, node_gpus, network_gbps, parallel, tensor, pipeline, microbatches, jobs;
  Value power_limits, devices, electricity, years, port;
  std::vector<std::string> prices, purchases;
  bool keep_incorrect = false;
  bool pareto = false;
  bool wide = false;
  bool advise = false;
  bool tile_study = false;
  bool explain = false;
  bool dry_run = false;
  bool self_check = false;
  /// Every word after the program's name.
  std::vector<std::string> words;
  /// False for a request from the network, whose words are never taken as paths.
  bool may_read_files = true;
  /// Takes the place of `model`, for a caller that holds one.
  const Model* loaded_model = nullptr;
};

/// Empty when help or the version was asked for, and has been printed. Throws InputError.
std::optional<Arguments> parse_arguments(const std::vector<std::string>& words);

/// Each command, with its long flags, without their dashes.
std::vector<std::pair<std::string, std::vector<std::string>>> flags_by_command();

}  // namespace gemmcast::cli
