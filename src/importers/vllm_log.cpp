// What vLLM logs as it starts: its settings, and the cache that they leave.

#include "server_bench.hpp"

namespace gemmcast::importers {
namespace {

/// From `key=value` or `'key': value`, without quotes.
std::string setting_in(std::string_view line, const std::string& key) {
  for (const std::string& mark : {" " + key + "=", "(" + key + "=", "'" + key + "': "}) {
    if (!has(line, mark)) continue;
    std::string value(until(after(line, mark), ",})"));
    std::erase(value, '\'');
    if (value.ends_with('.')) value.pop_back();
    return value == "None" ? "" : value;
  }
  return "";
}

std::optional<double> number_after(std::string_view line, std::string_view mark) {
  std::string digits(until(trim(after(line, mark)), " "));
  std::erase(digits, ',');
  return parse_number(digits);
}

void emit_start(Reading& reading, Cells start) {
  const auto count = [&](const char* key) { return whole_number(start[key]); };
  const std::int64_t groups = count("data_parallel_size").value_or(1);
  // Without expert parallelism, its data parallelism is of whole replicas.
  const bool shares_experts = start["enable_expert_parallel"] == "True";
  if (reading.options.device) reading.set_text("device", reading.options.device->name);
  if (shares_experts)
    reading.set("attention_data", groups)
        .set("expert", groups * count("tensor_parallel_size").value_or(1));
  if (const auto sequences = count("max_num_seqs"))
    reading.set("max_batch", *sequences * (shares_experts ? groups : 1));
  if (has(start["kv_cache_dtype"], "fp8")) reading.set_text("kv_dtype", "fp8");
  set_weights(reading, to_lower(start["quantization"]));
  reading.set_text("model", start["model"])
      .set_text("engine", "vllm")
      .set_text("engine_version", start["version"])
      .set("tensor", count_cell(count("tensor_parallel_size")))
      .set("pipeline", count_cell(count("pipeline_parallel_size")))
      .set("chunk_tokens", count_cell(count("max_num_batched_tokens")))
      .set("max_length", count_cell(count("max_seq_len")))
      .set("cache_tokens", count_cell(count("cache_tokens")));
  for (const auto& [column, key] : {std::pair{"memory_fraction", "gpu_memory_utilization"},
                                    {"x_weights_gib", "weights_gib"},
                                    {"x_cache_gib", "cache_gib"}})
    reading.set(column, cell_of(parse_number(start[key])));
  reading.emit();
}

/// A log names the fraction only where it was given.
std::string usual_fraction_of(std::string_view version) {
  const std::vector<std::string_view> parts = split(version, '.');
  const std::int64_t minor =
      parts.size() > 1 && parts[0] == "0" ? whole_number(parts[1]).value_or(99) : 99;
  return minor < 20 ? "0.9" : minor < 36 ? "0.92" : "1";
}

void read_vllm_log(Reading& reading) {
  Cells start;
  const auto finish = [&] {
    if (start["gpu_memory_utilization"].empty())
      start["gpu_memory_utilization"] = usual_fraction_of(start["version"]);
    emit_start(reading, std::exchange(start, {}));
  };
  while (reading.next_line()) {
    const std::string_view line = reading.line();
    const bool has_arguments = has(line, "non-default args:") || has(line, "args: Namespace(");
    const bool has_config = has(line, "LLM engine (v");
    if ((has_arguments || has_config) && start.contains("cache_tokens")) finish();
    if (has_config) start["version"] = until(after(line, "LLM engine (v"), ")");
    if (has_arguments || has_config || has(line, "Chunked prefill is enabled")) {
      for (const char* key :
           {"model", "max_seq_len", "tensor_parallel_size", "pipeline_parallel_size",
            "data_parallel_size", "enable_expert_parallel", "quantization", "kv_cache_dtype",
            "gpu_memory_utilization", "max_num_seqs", "max_num_batched_tokens"}) {
        if (std::string value = setting_in(line, key); !value.empty())
          start[key] = std::move(value);
      }
    }
    // V0 counted blocks of 16 tokens.
    for (const auto& [mark, key, unit] : {std::tuple{"KV cache size:", "cache_tokens", 1},
                                          {"# GPU blocks:", "cache_tokens", 16},
                                          {"# cuda blocks:", "cache_tokens", 16},
                                          {"Model loading took", "weights_gib", 1},
                                          {"Available KV cache memory:", "cache_gib", 1}}) {
      if (const auto value = number_after(line, mark)) start[key] = std::to_string(*value * unit);
    }
  }
  if (start.contains("cache_tokens")) return finish();
  if (reading.rows() == 0) throw InputError("the log ends before vLLM gives the size of its cache");
  if (!start.empty())
    reading.note("the last start ends before the size of its cache, and is left out");
}

}  // namespace

FileFormat vllm_log_format() {
  return {
      "vllm-log", Kind::servers,
      "model device engine engine_version weights kv_dtype tensor pipeline expert attention_data "
      "max_batch chunk_tokens max_length memory_fraction cache_tokens x_weights_gib x_cache_gib",
      [](std::string_view line) {
        return has(line, "llm engine (v") || has(line, "] non-default args: {") ||
               has(line, "gpu kv cache size:");
      },
      read_vllm_log};
}

}  // namespace gemmcast::importers
