#pragma once

// A serving engine's rules. Each engine is one file here, and one line in start.cpp.

#include <fmt/format.h>

#include "data/device_facts.hpp"
#include "footprint.hpp"
#include "program/command.hpp"
#include "scheduling.hpp"

namespace gemmcast::engines {

using Version = std::array<int, 3>;

/// Of one attention group, in one step.
struct Limits {
  std::int64_t max_batch = 1, chunk_tokens = 1;
  /// Decoding sequences' tokens count against the chunk too.
  bool does_chunk_hold_batch = true;
  /// What it runs of an open load, where that is more than it decodes at its best.
  std::int64_t open_batch = max_batch;
  /// No flag gives more.
  std::int64_t most_batch = INT64_MAX;
};

/// A replica as an engine is asked to start it.
struct Replica {
  const workload::Workload& workload;
  const Serving& serving;
  const Footprint& footprint;
  Version version{};
  Limits limits{};
  double memory_fraction = 1;
  /// Once it has started.
  double cache_tokens = 0;

  [[nodiscard]] const Device& device() const { return serving.device(); }
};

/// What becomes of one GPU's memory, beside the weights.
struct Budget {
  double activations_bytes = 0, reserve_bytes = 0;
  /// Below 0 where the rest overflows the fraction.
  double cache_bytes = 0;
  /// Why the start fails, whatever the length; else empty.
  std::string failure{};
};

class Engine {
 public:
  virtual ~Engine() = default;

  /// As its makers write it.
  [[nodiscard]] virtual std::string_view title() const = 0;
  /// The newest whose rules and flags were checked, and how.
  [[nodiscard]] virtual Version checked_version() const = 0;
  [[nodiscard]] virtual std::string version_text(Version version) const {
    return fmt::format("{}", fmt::join(version, "."));
  }
  [[nodiscard]] virtual std::string_view check() const = 0;
  [[nodiscard]] virtual bool supports(Maker maker) const = 0;
  /// Of its makers' boards.
  [[nodiscard]] virtual bool runs_on(const Device& device, Version version) const = 0;
  /// What the model needs, and the engine has not got on this board; else empty.
  [[nodiscard]] virtual std::string_view lack(const Replica& /*replica*/) const { return ""; }
  /// Why no command of this engine gives the plan's layout; else empty.
  [[nodiscard]] virtual std::string refusal(const Replica& replica) const = 0;

  [[nodiscard]] virtual Limits usual_limits(const Replica& replica) const = 0;
  [[nodiscard]] virtual Scheduling scheduling(Version version) const = 0;
  /// The most of its own flag that still leaves a margin.
  [[nodiscard]] virtual double safe_fraction(const Replica& replica) const = 0;
  [[nodiscard]] virtual Budget budget(const Replica& replica) const = 0;
  /// Cuts the start down, where the engine does not take all that its budget has for the cache.
  virtual void trim(const Replica& /*replica*/, double /*longest_tokens*/, Start& /*start*/) const {
  }
  /// Otherwise it starts with any cache, and shortens its longest request to that.
  [[nodiscard]] virtual bool needs_a_full_request() const = 0;

  /// `max_length` is empty where the engine is to take the checkpoint's own. Each of the `nodes`
  /// gets as many of the GPUs.
  [[nodiscard]] virtual Launch launch(const Replica& replica,
                                      std::optional<std::int64_t> max_length,
                                      std::int64_t nodes) const = 0;
};

const Engine& vllm();
const Engine& sglang();
const Engine& trtllm();
const Engine& llama_cpp();

/// Down to two decimals, as it is printed.
inline double printed_fraction(double fraction) { return std::floor(100 * fraction + 1e-9) / 100; }

/// Whether loading the checkpoint with an engine's `--quantization fp8` gives the plan's weights.
inline bool converts_to_fp8(const workload::Workload& workload) {
  return workload.checkpoint.converted_to == Weights::fp8 && !workload.checkpoint.is_quantised;
}

/// What is to be said where no flag gives the plan's weights, cache type or speculation.
void note_checkpoint(const Replica& replica, Launch& launch);
void note_cache_type(const Replica& replica, Launch& launch);
void note_ngram_drafts(Launch& launch);

}  // namespace gemmcast::engines
