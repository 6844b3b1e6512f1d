// TensorRT-LLM. Its fraction is of what the weights and a step's buffers leave.

#include "engine.hpp"

namespace gemmcast::engines {
namespace {

class Trtllm final : public Engine {
 public:
  [[nodiscard]] std::string_view title() const override { return "TensorRT-LLM"; }
  [[nodiscard]] Version checked_version() const override { return {1, 3, 0}; }
  [[nodiscard]] std::string_view check() const override {
    return "source at commit 000f4ba, which was read and not run";
  }
  [[nodiscard]] bool needs_a_full_request() const override { return false; }

  [[nodiscard]] bool supports(Maker maker) const override { return maker == Maker::nvidia; }

  [[nodiscard]] bool runs_on(const Device& device, Version /*version*/) const override {
    return device.architecture.sm_version >= 80;
  }

  [[nodiscard]] std::string refusal(const Replica& r) const override {
    if (r.footprint.redundant_experts() > 0)
      return "TensorRT-LLM repeats experts only by a load balancer's own file, so expert must "
             "divide them";
    return r.serving.layout.attention_data > 1 && r.serving.layout.tensor > 1
               ? "TensorRT-LLM makes each GPU an attention group of its own, so attention_data "
                 "needs tensor 1"
               : "";
  }

  [[nodiscard]] Limits usual_limits(const Replica& /*replica*/) const override {
    return {2048, 8192};
  }

  [[nodiscard]] Scheduling scheduling(Version /*version*/) const override {
    return {.reserves_output = true};
  }

  [[nodiscard]] double safe_fraction(const Replica& /*replica*/) const override { return 0.9; }

  [[nodiscard]] Budget budget(const Replica& r) const override {
    const Footprint& f = r.footprint;
    // The logits, in 16 bits and in fp32.
    Budget budget{f.step_bytes(r.limits.chunk_tokens, 6 * f.logits(r.limits.max_batch)),
                  f.board_bytes() - f.free_bytes() + f.collectives_bytes() +
                      f.graphs_bytes(r.limits.max_batch)};
    budget.cache_bytes = r.memory_fraction * (f.board_bytes() - f.weights_bytes() -
                                              budget.activations_bytes - budget.reserve_bytes);
    return budget;
  }

  [[nodiscard]] Launch launch(const Replica& r, std::optional<std::int64_t> max_length,
                              std::int64_t nodes) const override {
    const Serving& s = r.serving;
    Launch launch;
    Command command(nodes > 1 ? R"(trtllm-llmapi-launch trtllm-serve "$MODEL")"
                              : R"(trtllm-serve "$MODEL")");
    command.add("--tp_size", s.layout.tensor * s.layout.attention_data)
        .add_above_one("--pp_size", s.layout.pipeline)
        .add_above_one("--ep_size", s.layout.expert)
        .add("--max_batch_size", r.limits.max_batch)
        .add("--max_num_tokens", r.limits.chunk_tokens)
        .add("--enable_chunked_prefill")
        .add_if(s.layout.attention_data > 1, "--enable_attention_dp")
        .add("--free_gpu_memory_fraction", r.memory_fraction);
    if (max_length) command.add("--max_seq_len", *max_length);
    note_checkpoint(r, launch);
    if (r.footprint.kv_dtype() == Dtype::fp8) {
      command.add("--kv_cache_dtype fp8");
    } else {
      note_cache_type(r, launch);
    }
    if (s.draft_tokens) {
      launch.notes.push_back(
          fmt::format("The command does not speculate: that takes a speculative_config with a "
                      "max_draft_len of {}, in a file for --config.",
                      *s.draft_tokens));
    }
    if (nodes > 1) {
      launch.notes.push_back(
          fmt::format("Run it as one MPI task for each GPU of {0} nodes, as with srun --nodes {0} "
                      "--ntasks {1} --mpi pmix.",
                      nodes, s.layout.gpus));
    }
    launch.command = command.text();
    return launch;
  }
};

}  // namespace

const Engine& trtllm() {
  static const Trtllm engine;
  return engine;
}

}  // namespace gemmcast::engines
