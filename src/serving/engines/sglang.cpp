// SGLang. Its fraction is of the memory that is free before loading, and covers weights and cache.

#include <fmt/format.h>

#include <algorithm>

#include "engine.hpp"

namespace gemmcast::engines {
namespace {

constexpr Version kAttentionGroupsFlag{1, 0, 0};

/// What a step takes from outside the fraction.
double slack_bytes(const Replica& r) {
  return r.footprint.step_bytes(r.limits.chunk_tokens, 16 * r.footprint.logits(r.limits.max_batch));
}

double free_before_loading_bytes(const Replica& r) {
  return r.footprint.free_bytes() - r.footprint.collectives_bytes();
}

class Sglang final : public Engine {
 public:
  [[nodiscard]] std::string_view title() const override { return "SGLang"; }
  [[nodiscard]] Version checked_version() const override { return {1, 0, 1}; }
  [[nodiscard]] std::string_view check() const override { return "own argument checks"; }
  [[nodiscard]] bool needs_a_full_request() const override { return false; }

  [[nodiscard]] bool supports(Maker maker) const override { return maker != Maker::apple; }

  [[nodiscard]] bool runs_on(const Device& device, Version /*version*/) const override {
    constexpr auto kOthers = std::to_array<std::string_view>({"gfx942", "gfx950", "xe2"});
    return device.architecture.sm_version >= 75 ||
           std::ranges::count(kOthers, device.architecture.compute_capability) > 0;
  }

  [[nodiscard]] std::string refusal(const Replica& r) const override {
    const Serving& s = r.serving;
    // Its all-to-all spreads the experts over the whole stage.
    if (needs_all_to_all(r) && s.layout.expert < s.layout.tensor * s.layout.attention_data)
      return "SGLang cannot divide the shared expert over so many GPUs unless expert is all of "
             "them";
    if (!s.draft_tokens) return "";
    if (s.layout.pipeline > 1) return "SGLang does not speculate in a pipeline";
    return s.layout.attention_data > 1 && !r.workload.checkpoint.has_mtp
               ? "SGLang drafts from n-grams with one attention group only"
               : "";
  }

  /// It would run thousands of requests, but decodes only so many from a graph.
  [[nodiscard]] Limits usual_limits(const Replica& r) const override {
    const double gib = r.device().usable_gib;
    const bool is_wide = r.serving.layout.tensor * r.serving.layout.attention_data >= 4;
    const auto [batch, chunk] = gib < 20    ? std::pair(8, 2048)
                                : gib < 60  ? std::pair(is_wide ? 160 : 128, 4096)
                                : gib < 160 ? std::pair(is_wide ? 512 : 256, 8192)
                                            : std::pair(512, 16384);
    return {batch, std::max<std::int64_t>(256, chunk / r.serving.layout.attention_data), false,
            2048};
  }

  [[nodiscard]] Scheduling scheduling(Version /*version*/) const override {
    return {.mixes_prompts = false};
  }

  /// Its own default can leave less than the weights, so one is always given.
  [[nodiscard]] double safe_fraction(const Replica& r) const override {
    const double step_bytes = slack_bytes(r);
    const double outside_bytes = step_bytes + std::max(1.5 * kGib, step_bytes) +
                                 r.footprint.graphs_bytes(r.limits.max_batch);
    return printed_fraction(
        std::clamp(1 - outside_bytes / free_before_loading_bytes(r), 0.5, 0.92));
  }

  [[nodiscard]] Budget budget(const Replica& r) const override {
    const Footprint& f = r.footprint;
    const std::int64_t length =
        r.serving.max_length.value_or(r.workload.checkpoint.max_length.value_or(INT64_MAX));
    // AITER's attention keeps a workspace for long requests.
    const double fraction =
        r.memory_fraction * (maker_of(r.device()) == Maker::amd && length > 8192 ? 0.85 : 1);
    const double free_bytes = free_before_loading_bytes(r);
    const double graphs_bytes = f.graphs_bytes(r.limits.max_batch);
    const bool is_starved = (1 - fraction) * free_bytes < graphs_bytes;
    return {slack_bytes(r), f.board_bytes() - free_bytes + graphs_bytes,
            fraction * free_bytes - f.weights_bytes(),
            is_starved ? "the memory fraction leaves too little for the graphs" : ""};
  }

  [[nodiscard]] Launch launch(const Replica& r, std::optional<std::int64_t> max_length,
                              std::int64_t nodes) const override {
    const Serving& s = r.serving;
    const std::int64_t groups = s.layout.attention_data;
    Launch launch;
    // Its sizes count all groups together.
    Command command(R"(python -m sglang.launch_server --model-path "$MODEL")");
    command.add("--tp-size", s.layout.tensor * groups)
        .add_above_one("--pp-size", s.layout.pipeline)
        .add_above_one(r.version >= kAttentionGroupsFlag ? "--attn-dp-size"
                                                         : "--enable-dp-attention --dp-size",
                       groups)
        .add_above_one("--ep-size", s.layout.expert)
        .add("--max-running-requests", r.limits.max_batch * groups)
        .add("--chunked-prefill-size", r.limits.chunk_tokens * groups)
        .add("--mem-fraction-static", r.memory_fraction);
    add_experts(r, command, launch);
    if (max_length) command.add("--context-length", *max_length);
    add_types(r, command, launch);
    if (s.draft_tokens) add_speculation(r, command, launch);
    if (nodes > 1) {
      command.add("--nnodes", nodes).add(R"(--dist-init-addr "$HEAD_ADDR:5000")");
      launch.other_nodes = command.text() + " --node-rank 1";
      command.add("--node-rank 0");
    }
    launch.command = command.text();
    return launch;
  }

 private:
  /// Without one, it divides a shared expert over all attention groups, as it does dense layers.
  static bool needs_all_to_all(const Replica& r) {
    return r.serving.layout.attention_data > 1 && r.serving.layout.expert > 1 &&
           !r.footprint.divides_over_stage(workload::Part::shared_expert);
  }

  static void add_experts(const Replica& r, Command& command, Launch& launch) {
    const Footprint& f = r.footprint;
    if (f.redundant_experts() > 0) {
      command.add("--ep-num-redundant-experts", f.redundant_experts());
      launch.notes.emplace_back(
          "SGLang repeats experts only in some models, such as DeepSeek's and Qwen3's.");
    }
    command.add_if(
        r.serving.layout.attention_data > 1 && !f.divides_over_stage(workload::Part::feed_forward),
        "--moe-dense-tp-size 1");
    if (!needs_all_to_all(r)) return;
    const bool is_amd = maker_of(r.device()) == Maker::amd;
    command.add(is_amd ? "--moe-a2a-backend mori" : "--moe-a2a-backend deepep");
    launch.notes.emplace_back(
        fmt::format("The shared expert cannot be divided so often, and SGLang keeps it whole with "
                    "{}, which must be installed.",
                    is_amd ? "MORI" : "DeepEP"));
  }

  static void add_types(const Replica& r, Command& command, Launch& launch) {
    command.add_if(!r.device().peak_tflops(Dtype::bf16), "--dtype float16");
    if (converts_to_fp8(r.workload)) {
      command.add("--quantization fp8");
    } else {
      note_checkpoint(r, launch);
    }
    const Dtype cache = r.footprint.kv_dtype();
    if (cache == Dtype::fp8) {
      command.add("--kv-cache-dtype fp8_e4m3");
    } else if (cache == Dtype::bf16 && r.workload.checkpoint.kv_dtype) {
      command.add("--kv-cache-dtype bfloat16");
    } else {
      note_cache_type(r, launch);
    }
  }

  static void add_speculation(const Replica& r, Command& command, Launch& launch) {
    const std::int64_t drafted = r.serving.draft_tokens.value();
    if (r.workload.checkpoint.has_mtp) {
      command.add("--speculative-algorithm EAGLE --speculative-num-steps", drafted)
          .add("--speculative-eagle-topk 1");
    } else {
      // A chain, as the plan has. Paged attention refuses its default, a tree.
      command.add("--speculative-algorithm NGRAM --speculative-ngram-max-bfs-breadth 1");
      note_ngram_drafts(launch);
    }
    command.add("--speculative-num-draft-tokens", drafted + 1);
  }
};

}  // namespace

const Engine& sglang() {
  static const Sglang engine;
  return engine;
}

}  // namespace gemmcast::engines
