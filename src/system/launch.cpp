// The flags are those of each engine's documentation. No user's text goes into them.

#include <fmt/format.h>

#include "serving.hpp"

namespace gemmcast::system {
namespace {

std::string flag_above_one(std::string_view flag, std::int64_t value) {
  return value > 1 ? fmt::format(" {} {}", flag, value) : "";
}

bool has_narrow_cache(const Serving& s) { return s.kv_dtype == Dtype::fp8; }

/// Its batch is one group's, and its experts are shared out over all a stage's GPUs or none.
std::string vllm_command(const Serving& s, std::int64_t batch, std::int64_t longest) {
  return fmt::format(
      R"(vllm serve "$MODEL" --tensor-parallel-size {}{}{}{} --max-num-seqs {} --max-num-batched-tokens {} --max-model-len {}{})",
      s.tensor, flag_above_one("--pipeline-parallel-size", s.pipeline),
      flag_above_one("--data-parallel-size", s.attention_data),
      s.expert > 1 ? " --enable-expert-parallel" : "", whole(real(batch) / real(s.attention_data)),
      chunk_tokens_of(s), longest, has_narrow_cache(s) ? " --kv-cache-dtype fp8" : "");
}

/// Its tensor size counts the groups' GPUs too, and its chunk their tokens.
std::string sglang_command(const Serving& s, std::int64_t batch, std::int64_t longest) {
  return fmt::format(
      R"(python -m sglang.launch_server --model-path "$MODEL" --tp-size {}{}{}{} --max-running-requests {} --chunked-prefill-size {} --context-length {}{})",
      s.tensor * s.attention_data, flag_above_one("--pp-size", s.pipeline),
      flag_above_one("--enable-dp-attention --dp-size", s.attention_data),
      flag_above_one("--ep-size", s.expert), batch, chunk_tokens_of(s) * s.attention_data, longest,
      has_narrow_cache(s) ? " --kv-cache-dtype fp8_e4m3" : "");
}

std::string trtllm_command(const Serving& s, std::int64_t batch, std::int64_t longest) {
  return fmt::format(
      R"(echo '{{enable_chunked_prefill: true{}{}}}' > options.yml && trtllm-serve "$MODEL" --tp_size {}{}{} --max_batch_size {} --max_num_tokens {} --max_seq_len {} --extra_llm_api_options options.yml)",
      s.attention_data > 1 ? ", enable_attention_dp: true" : "",
      has_narrow_cache(s) ? ", kv_cache_config: {dtype: fp8}" : "", s.tensor * s.attention_data,
      flag_above_one("--pp_size", s.pipeline), flag_above_one("--ep_size", s.expert),
      whole(real(batch) / real(s.attention_data)), chunk_tokens_of(s), longest);
}

}  // namespace

std::string launch_command(const Serving& serving, const ServingPrediction& prediction) {
  constexpr std::array kCommands{vllm_command, sglang_command, trtllm_command};
  // Arrivals at random need room above their mean.
  const double batch =
      prediction.batch + (serving.rate_per_s ? 3 * std::sqrt(prediction.batch) : 0);
  const std::optional<double> limit_w = serving.machine.power_limit_w;
  return (limit_w ? fmt::format("sudo nvidia-smi --power-limit={:.0f} && ", *limit_w) : "") +
         kCommands.at(static_cast<std::size_t>(serving.engine.value_or(ServingEngine::vllm)))(
             serving, whole(batch),
             whole(padded(1.25 * (serving.input_tokens + serving.output_tokens), 1024)));
}

}  // namespace gemmcast::system
