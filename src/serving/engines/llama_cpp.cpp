// llama.cpp's server. It has no fraction: its cache is as long as it is told.

#include <algorithm>

#include "engine.hpp"

namespace gemmcast::engines {
namespace {

// It rounds its cache up to such tokens, and has no more slots.
constexpr double kCacheUnitTokens = 256;
constexpr std::int64_t kMostSlots = 256;

class LlamaCpp final : public Engine {
 public:
  [[nodiscard]] std::string_view title() const override { return "llama.cpp"; }
  [[nodiscard]] Version checked_version() const override { return {9222, 0, 0}; }
  [[nodiscard]] std::string version_text(Version version) const override {
    return fmt::format("b{}", version[0]);
  }
  [[nodiscard]] std::string_view check() const override { return "server, started on a CPU"; }
  [[nodiscard]] bool needs_a_full_request() const override { return true; }
  [[nodiscard]] bool supports(Maker /*maker*/) const override { return true; }
  [[nodiscard]] bool runs_on(const Device& /*device*/, Version /*version*/) const override {
    return true;
  }

  [[nodiscard]] std::string refusal(const Replica& r) const override {
    const ParallelLayout& layout = r.serving.layout;
    if (layout.gpus != layout.pipeline)
      return "llama.cpp is planned only with its split by layers, which is --pipeline";
    if (layout.gpus > r.serving.cluster.fabric->gpus_per_host())
      return "llama.cpp runs on one node";
    return r.serving.max_batch > kMostSlots ? "llama.cpp has up to 256 slots" : "";
  }

  [[nodiscard]] Limits usual_limits(const Replica& /*replica*/) const override {
    return {.max_batch = 4, .chunk_tokens = 512, .open_batch = 64, .most_batch = kMostSlots};
  }

  [[nodiscard]] Scheduling scheduling(Version /*version*/) const override {
    return {.reserves_output = true, .schedules_ahead = false, .overlaps_stages = false};
  }

  [[nodiscard]] double safe_fraction(const Replica& /*replica*/) const override { return 1; }

  [[nodiscard]] Budget budget(const Replica& r) const override {
    const Footprint& f = r.footprint;
    // Its activations are in fp32, and it has room for the logits of a whole chunk.
    Budget budget{
        std::max(2 * f.step_bytes(r.limits.chunk_tokens), 4 * f.logits(r.limits.chunk_tokens)),
        f.board_bytes() - f.free_bytes()};
    // As its own --fit leaves.
    const double margin_bytes = std::min(kGib, f.board_bytes() / 16);
    budget.cache_bytes = r.memory_fraction * f.free_bytes() - margin_bytes - f.weights_bytes() -
                         budget.activations_bytes;
    return budget;
  }

  /// Requests fail where its slots outgrow their one cache, so it gets only as many as that holds.
  /// The memory that they do not need is left to the machine.
  void trim(const Replica& r, double longest_tokens, Start& start) const override {
    const Footprint& f = r.footprint;
    const double held =
        std::floor(start.cache_bytes / f.cache_bytes(padded(longest_tokens, kCacheUnitTokens)));
    if (!r.serving.max_batch && held >= 1)
      start.max_batch = whole(std::min(real(start.max_batch), held));
    const double tokens = std::max(real(start.max_length), real(start.max_batch) * longest_tokens);
    const double token_bytes = start.cache_bytes / std::max(1.0, start.cache_tokens);
    start.cache_tokens =
        std::min(padded(tokens, kCacheUnitTokens),
                 std::floor(start.cache_tokens / kCacheUnitTokens) * kCacheUnitTokens);
    start.cache_bytes = start.cache_tokens * token_bytes;
  }

  [[nodiscard]] Launch launch(const Replica& r, std::optional<std::int64_t> /*max_length*/,
                              std::int64_t /*nodes*/) const override {
    const Serving& s = r.serving;
    Launch launch;
    Command command(R"(llama-server --model "$MODEL")");
    command.add("--n-gpu-layers", r.device().is_cpu() ? "0" : "all")
        .add_if(s.layout.pipeline > 1, "--split-mode layer")
        .add("--ctx-size", whole(r.cache_tokens))
        .add("--parallel", r.limits.max_batch)
        .add("--kv-unified --batch-size", std::max<std::int64_t>(2048, r.limits.chunk_tokens))
        .add("--ubatch-size", r.limits.chunk_tokens);
    const double cache_element_bytes = element_bytes(r.footprint.kv_dtype());
    if (cache_element_bytes != 2) {
      const char* type = cache_element_bytes > 2    ? "f32"
                         : cache_element_bytes == 1 ? "q8_0"
                                                    : "q4_0";
      command.add("--flash-attn on --cache-type-k", type).add("--cache-type-v", type);
    }
    if (s.draft_tokens) {
      command.add("--spec-type", r.workload.checkpoint.has_mtp ? "draft-mtp" : "ngram-simple")
          .add("--spec-draft-n-max", *s.draft_tokens);
      if (!r.workload.checkpoint.has_mtp) note_ngram_drafts(launch);
    }
    const std::string& type = r.workload.checkpoint.gguf_type;
    launch.notes.push_back(fmt::format(
        "$MODEL must be a GGUF file {}.",
        type.empty() ? "no larger than the plan's weights: --weights takes its type, such as q4_k_m"
                     : "in " + type));
    if (!has_unified_memory(r.device()) && !r.device().is_cpu())
      launch.notes.emplace_back("It spreads the layers over all the GPUs that it sees.");
    launch.command = command.text();
    return launch;
  }
};

}  // namespace

const Engine& llama_cpp() {
  static const LlamaCpp engine;
  return engine;
}

}  // namespace gemmcast::engines
