// vLLM. Its fraction covers weights, activations and cache, and from 0.21 graphs too.

#include <algorithm>

#include "engine.hpp"

namespace gemmcast::engines {
namespace {

// Where its rules changed.
constexpr Version kFirstV1{0, 8, 0}, kSmallerBatches{0, 8, 3}, kFlashInferSampler{0, 9, 0},
    kLastVolta{0, 10, 2}, kOnlyV1{0, 11, 0}, kNodeFlags{0, 11, 1}, kAutoLength{0, 14, 0},
    kAsyncScheduling{0, 14, 0}, kTritonSampler{0, 17, 0}, kCountsGraphs{0, 21, 0},
    kSizedAfterWarmUp{0, 36, 0};

/// Four copies in fp32.
constexpr double kLogitBytes = 16;

bool is_v0(const Replica& r) {
  const int sm = r.device().architecture.sm_version;
  return r.version < kFirstV1 || (r.version < kOnlyV1 && sm > 0 && sm < 80);
}

/// PyTorch's sampler also sorts the logits, with an index of 64 bits for each.
double sampler_bytes(const Replica& r) {
  const bool has_flashinfer = r.version >= kFlashInferSampler && r.version < kOnlyV1 && !is_v0(r);
  return r.footprint.logits(r.limits.max_batch) *
         (has_flashinfer || r.version >= kTritonSampler ? kLogitBytes : 38.5);
}

/// The warm-up samples again once the cache has its memory, from blocks that the allocator may not
/// be able to reuse. This much outside the fraction sets the logged failures apart.
double warm_up_bytes(const Replica& r) {
  return is_v0(r) ? 0 : 4.0 / 3 * kLogitBytes * r.footprint.logits(r.limits.max_batch);
}

class Vllm final : public Engine {
 public:
  [[nodiscard]] std::string_view title() const override { return "vLLM"; }
  [[nodiscard]] Version checked_version() const override { return kSizedAfterWarmUp; }
  [[nodiscard]] std::string_view check() const override { return "own argument checks"; }
  [[nodiscard]] bool needs_a_full_request() const override { return true; }

  [[nodiscard]] bool supports(Maker maker) const override { return maker != Maker::apple; }

  [[nodiscard]] bool runs_on(const Device& device, Version version) const override {
    constexpr auto kOthers = std::to_array<std::string_view>(
        {"gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "xe2"});
    return device.architecture.sm_version >= (version <= kLastVolta ? 70 : 75) ||
           std::ranges::count(kOthers, device.architecture.compute_capability) > 0;
  }

  [[nodiscard]] std::string_view lack(const Replica& r) const override {
    if (r.device().peak_tflops(Dtype::bf16)) return "";
    if (r.workload.checkpoint.needs_bf16) return "bf16, without which this model overflows";
    return std::ranges::count(r.workload.operations, Weights::mxfp4,
                              &workload::Operation::weights) > 0
               ? "kernels for MXFP4 weights"
               : "";
  }

  [[nodiscard]] std::string refusal(const Replica& r) const override {
    const Serving& s = r.serving;
    return s.layout.expert > 1 && s.layout.expert != s.layout.tensor * s.layout.attention_data
               ? "vLLM spreads experts over all of a stage's GPUs or over none"
               : "";
  }

  [[nodiscard]] Limits usual_limits(const Replica& r) const override {
    const Device& device = r.device();
    const std::int64_t length = r.serving.max_length.value_or(INT64_MAX);
    // V0 ran a prompt of up to 32,768 tokens in one step.
    if (is_v0(r)) return {256, length <= 32768 ? std::max<std::int64_t>(length, 2048) : 2048};
    const int sm = device.architecture.sm_version;
    const bool is_large = device.usable_gib >= 70 && sm != 80 && sm != 121;
    if (!is_large) return {r.version < kSmallerBatches ? 1024 : 256, 2048};
    return {1024, device.usable_gib >= 160 ? 16384 : 8192};
  }

  [[nodiscard]] Scheduling scheduling(Version version) const override {
    return {.schedules_ahead = version >= kAsyncScheduling};
  }

  [[nodiscard]] double safe_fraction(const Replica& r) const override {
    const Footprint& f = r.footprint;
    const double outside_bytes = kGib + warm_up_bytes(r) + f.graphs_bytes(r.limits.max_batch);
    // The newest keeps a margin of its own. The others' default of 0.9 is known to start.
    const double most =
        r.version >= kSizedAfterWarmUp
            ? 0.95
            : std::clamp((f.free_bytes() - outside_bytes) / f.board_bytes(), 0.9, 0.95);
    return printed_fraction(std::min(most, f.free_bytes() / f.board_bytes() - 0.02));
  }

  [[nodiscard]] Budget budget(const Replica& r) const override {
    const Footprint& f = r.footprint;
    const double graphs_bytes = f.graphs_bytes(r.limits.max_batch);
    // What libraries hold outside PyTorch.
    const double libraries_bytes = 0.15 * kGib + f.collectives_bytes(r.version >= kTritonSampler);
    const double counted_bytes = libraries_bytes + (r.version >= kCountsGraphs ? graphs_bytes : 0);
    const double context_bytes = f.board_bytes() - f.free_bytes();
    Budget budget{f.step_bytes(r.limits.chunk_tokens, sampler_bytes(r)),
                  context_bytes + libraries_bytes + graphs_bytes};
    double allowed_bytes = r.memory_fraction * f.board_bytes();
    if (r.version >= kSizedAfterWarmUp) {
      const double margin_bytes = std::max((maker_of(r.device()) == Maker::amd ? 2 : 1) * kGib,
                                           0.75 * budget.activations_bytes);
      allowed_bytes = std::min(allowed_bytes, f.free_bytes() - margin_bytes);
    } else if (allowed_bytes > f.free_bytes() && !is_v0(r)) {
      budget.failure = "less than the memory fraction is free";
    } else if (f.board_bytes() - allowed_bytes < warm_up_bytes(r)) {
      budget.failure = "the memory fraction may leave too little for the sampler's warm-up";
    }
    budget.cache_bytes =
        allowed_bytes - f.weights_bytes() - budget.activations_bytes - counted_bytes;
    return budget;
  }

  [[nodiscard]] Launch launch(const Replica& r, std::optional<std::int64_t> max_length,
                              std::int64_t nodes) const override {
    const Serving& s = r.serving;
    Launch launch;
    Command command(R"(vllm serve "$MODEL")");
    command.add("--tensor-parallel-size", s.layout.tensor)
        .add_above_one("--pipeline-parallel-size", s.layout.pipeline)
        .add_above_one("--data-parallel-size", s.layout.attention_data)
        .add_if(s.layout.expert > 1, "--enable-expert-parallel")
        .add("--max-num-seqs", r.limits.max_batch)
        .add("--max-num-batched-tokens", r.limits.chunk_tokens)
        .add_if(is_v0(r) && r.limits.chunk_tokens < max_length.value_or(INT64_MAX),
                "--enable-chunked-prefill")
        .add("--gpu-memory-utilization", r.memory_fraction);
    if (max_length) command.add("--max-model-len", *max_length);
    command.add_if(!max_length && r.version >= kAutoLength, "--max-model-len auto");
    add_types(r, command, launch);
    if (s.draft_tokens) {
      command.add("--speculative-config",
                  fmt::format(R"('{{"method":"{}","num_speculative_tokens":{}}}')",
                              r.workload.checkpoint.has_mtp ? "mtp" : "ngram", *s.draft_tokens));
      if (!r.workload.checkpoint.has_mtp) note_ngram_drafts(launch);
    }
    if (nodes > 1 && r.version < kNodeFlags) {
      command.add("--distributed-executor-backend ray");
      launch.notes.push_back(fmt::format("First join the {} nodes in a Ray cluster.", nodes));
    } else if (nodes > 1) {
      command.add("--nnodes", nodes).add(R"(--master-addr "$HEAD_ADDR")");
      launch.other_nodes = command.text() + " --node-rank 1 --headless";
      command.add("--node-rank 0");
    }
    launch.command = command.text();
    return launch;
  }

 private:
  static void add_types(const Replica& r, Command& command, Launch& launch) {
    const workload::Checkpoint& checkpoint = r.workload.checkpoint;
    command.add_if(!r.device().peak_tflops(Dtype::bf16), "--dtype float16");
    if (converts_to_fp8(r.workload)) {
      command.add("--quantization fp8");
    } else {
      note_checkpoint(r, launch);
    }
    const Dtype cache = r.footprint.kv_dtype();
    if (cache == Dtype::fp8) {
      command.add("--kv-cache-dtype fp8");
    } else if (element_bytes(cache) == 2 && checkpoint.kv_dtype && r.version >= kSizedAfterWarmUp) {
      command.add("--kv-cache-dtype", r.device().peak_tflops(Dtype::bf16) ? "bfloat16" : "float16");
    } else {
      note_cache_type(r, launch);
    }
  }
};

}  // namespace

const Engine& vllm() {
  static const Vllm engine;
  return engine;
}

}  // namespace gemmcast::engines
