// The results of `vllm bench serve` and of SGLang's bench_serving: JSON, JSON Lines, or the block
// that they print.

#include "server_bench.hpp"

#include <fmt/format.h>

#include <cmath>

#include "data/json_value.hpp"

namespace gemmcast::importers {
namespace {

/// For each drafted token, given the tokens that a step yields on average.
double acceptance_rate_of(double tokens_per_step, double draft_tokens) {
  double low = 0, high = 0.999;
  for (int halving = 0; halving < 30; ++halving) {
    const double rate = (low + high) / 2;
    ((1 - std::pow(rate, draft_tokens + 1)) / (1 - rate) < tokens_per_step ? low : high) = rate;
  }
  return low;
}

void set_speculation(Reading& reading, Cells& result) {
  const std::optional<double> tokens_per_step = parse_number(result["accept_length"]);
  if (result["speculative_algorithm"].empty() && !(tokens_per_step > 1.0)) return;
  const std::optional<std::int64_t> steps = whole_number(result["speculative_num_steps"]);
  reading.set_text("x_speculation", result["speculative_algorithm"])
      .set("x_accept_length", cell_of(tokens_per_step));
  if (!steps) {
    reading.note(
        "a run was speculative and does not say how many tokens it drafted, so 3 are taken, "
        "or as many as it accepted");
  }
  const double draft_tokens = steps
                                  ? static_cast<double>(*steps)
                                  : std::clamp(std::floor(tokens_per_step.value_or(0)), 3.0, 64.0);
  reading.set("draft_tokens", draft_tokens);
  if (tokens_per_step)
    reading.set("acceptance_rate", acceptance_rate_of(*tokens_per_step, draft_tokens));
}

/// SGLang's dp_size is replicas behind a router, unless attention alone is data-parallel, when its
/// tp_size counts all the groups' GPUs. Returns the replicas.
double set_layout(Reading& reading, Cells& result) {
  const auto ways = [&](const char* key) {
    return std::max<std::int64_t>(1, whole_number(result[key]).value_or(1));
  };
  const bool has_groups = result["enable_dp_attention"] == "true";
  const std::int64_t groups = has_groups ? ways("dp_size") : ways("attn_dp_size");
  const std::int64_t replicas = has_groups ? 1 : ways("dp_size");
  if (const auto gpus = whole_number(result["tp_size"]))
    reading.set("tensor", std::max<std::int64_t>(1, *gpus / groups));
  if (groups > 1) reading.set("attention_data", groups);
  reading.set("pipeline", count_cell(whole_number(result["pp_size"])))
      .set("expert", count_cell(whole_number(result["ep_size"])));
  if (replicas > 1) {
    reading.set("x_replicas", replicas);
    reading.note("a run had several replicas, so its load and throughput are one replica's share");
  }
  return static_cast<double>(replicas);
}

/// Of a list of lengths, in which a failed request has 0.
double deviation_of(const JsonValue& lengths) {
  double count = 0, sum = 0, squares = 0;
  for (const JsonValue& item : lengths.items) {
    const double tokens = parse_number(item.text).value_or(0);
    count += tokens > 0 ? 1 : 0;
    sum += tokens;
    squares += tokens * tokens;
  }
  return count > 0 ? std::sqrt(std::max(0.0, squares / count - sum * sum / (count * count))) : 0;
}

void read_server_json(Reading& reading, const JsonValue& json) {
  Cells result;
  for (const JsonValue* object : {json.find("server_info"), &json}) {
    for (const JsonValue& item : object == nullptr ? std::span<const JsonValue>() : object->items)
      result[item.key] = item.text;
  }
  for (const auto& [list, key] :
       {std::pair{"input_lens", "std_input_tokens"}, {"output_lens", "std_output_tokens"}}) {
    if (const JsonValue* lengths = json.find(list))
      result[key] = fmt::format("{}", deviation_of(*lengths));
  }
  emit_server_result(reading, std::move(result), "vllm");
}

void read_server_console(Reading& reading, std::string_view text) {
  static const std::map<std::string, std::string> keys{
      {"backend", "backend"},
      {"traffic request rate", "request_rate"},
      {"request rate configured (rps)", "request_rate"},
      {"max request concurrency", "max_concurrency"},
      {"maximum request concurrency", "max_concurrency"},
      {"successful requests", "completed"},
      {"failed requests", "failed"},
      {"accept length", "accept_length"},
      {"benchmark duration (s)", "duration"},
      {"total input tokens", "total_input_tokens"},
      {"total generated tokens", "total_output_tokens"},
      {"output token throughput (tok/s)", "output_throughput"},
      {"mean ttft (ms)", "mean_ttft_ms"},
      {"median ttft (ms)", "median_ttft_ms"},
      {"p99 ttft (ms)", "p99_ttft_ms"},
      {"mean tpot (ms)", "mean_tpot_ms"},
      {"p99 tpot (ms)", "p99_tpot_ms"},
      {"median itl (ms)", "median_itl_ms"}};
  Cells result;
  bool is_in_block = false;
  for (const std::string_view written : split(text, '\n')) {
    std::string line = to_lower(written);
    strip_colours(line);
    // The older script prints the load before the block.
    const bool is_title = has(line, "serving benchmark result");
    if (is_in_block && (is_title || trim(line).starts_with("=====")))
      emit_server_result(reading, std::exchange(result, {}), "vllm");
    is_in_block = is_title || (is_in_block && !trim(line).starts_with("====="));
    if (const auto key = keys.find(std::string(until(line, ":"))); key != keys.end())
      result[key->second] = trim(after(line, ":"));
  }
  if (is_in_block) emit_server_result(reading, result, "vllm");
}

void read_server_bench(Reading& reading) {
  const std::string text = reading.whole_text();
  if (!starts_json(text)) return read_server_console(reading, text);
  for_each_json_row(text, [&](const JsonValue& json) { read_server_json(reading, json); });
}

}  // namespace

void set_weights(Reading& reading, const std::string& method) {
  for (const auto& [word, format] : {std::pair{"mxfp4", "mxfp4"},
                                     {"fp4", "fp4"},
                                     {"w4", "int4"},
                                     {"fp8", "fp8"},
                                     {"int8", "int8"},
                                     {"awq", "int4"},
                                     {"gptq", "int4"}}) {
    if (!has(method, word)) continue;
    reading.set_text("weights", format);
    return;
  }
  if (!method.empty())
    reading.note("a run's quantization, " + quote(method) +
                 ", names no one format: pass --weights");
}

void emit_server_result(Reading& reading, Cells result, std::string_view usual_engine) {
  const auto number = [&](const char* key) {
    const std::optional<double> value = parse_number(result[key]);
    return value > 0.0 ? value : std::nullopt;
  };
  const auto requests = number("completed");
  const auto input = number("total_input_tokens");
  const auto output = number("total_output_tokens");
  if (!requests || !input || !output) return reading.skip("left out, as no request was completed");
  const std::string engine =
      to_lower(result["framework"].empty() ? result["backend"] : result["framework"]);
  reading.set_text("model", result["model_id"].empty() ? result["model_path"] : result["model_id"])
      .set_text("engine", has(engine, "sglang")                           ? "sglang"
                          : has(engine, "trt") || has(engine, "tensorrt") ? "trtllm"
                                                                          : usual_engine)
      .set("input_tokens", *input / *requests)
      .set("output_tokens", *output / *requests);
  if (reading.options.device) reading.set_text("device", reading.options.device->name);
  if (has(result["kv_cache_dtype"], "fp8")) reading.set_text("kv_dtype", "fp8");
  reading.set_text("engine_version", result["version"]).set_text("arrivals", result["arrivals"]);
  for (const auto& [column, key, total] : {std::tuple{"input_spread", "std_input_tokens", *input},
                                           {"output_spread", "std_output_tokens", *output}}) {
    if (const auto deviation = number(key)) reading.set(column, *deviation * *requests / total);
  }
  set_weights(reading, to_lower(result["quantization"]));
  set_speculation(reading, result);
  const double replicas = set_layout(reading, result);
  reading.set("requests", std::int64_t{std::llround(std::clamp(*requests / replicas, 1.0, 1e15))});
  for (const char* key : {"output_throughput", "request_rate", "max_concurrency"}) {
    if (const auto whole_load = number(key))
      result[key] = fmt::format("{}", *whole_load / replicas);
  }
  if (const auto failed = number("failed")) {
    reading.set("x_failed", *failed);
    // Failed requests took no part in the load that the others met.
    if (*failed > 0.01 * *requests) reading.set("x_suspect", std::int64_t{1});
    reading.note("requests failed in a run: see x_failed. With over 1%, it is marked x_suspect");
  }
  for (const auto& [column, key] : {std::pair{"ttft_ms", "mean_ttft_ms"},
                                    {"tpot_ms", "mean_tpot_ms"},
                                    {"output_tokens_per_s", "output_throughput"},
                                    {"x_median_ttft_ms", "median_ttft_ms"},
                                    {"x_p99_ttft_ms", "p99_ttft_ms"},
                                    {"x_p99_tpot_ms", "p99_tpot_ms"},
                                    {"x_median_itl_ms", "median_itl_ms"},
                                    {"x_duration_s", "duration"},
                                    {"x_offered_rate", "request_rate"}})
    reading.set(column, cell_of(number(key)));

  const double served_per_s = number("output_throughput").value_or(0) * *requests / *output;
  const double request_s = 1e-3 * (number("mean_ttft_ms").value_or(0) +
                                   number("mean_tpot_ms").value_or(0) * (*output / *requests - 1));
  const double under_way = served_per_s * request_s;
  // A limit on the requests under way is the load only where it binds.
  if (number("request_rate") && under_way < 0.8 * number("max_concurrency").value_or(HUGE_VAL)) {
    reading.set("rate", *number("request_rate"));
  } else if (number("max_concurrency")) {
    reading.set("concurrency", std::min(*number("max_concurrency"), *requests / replicas));
  } else {
    reading.set_text("batching", "offline").set("concurrency", *requests / replicas);
  }
  reading.emit();
}

FileFormat server_bench_format() {
  return {"server-bench",
          Kind::servers,
          kServerColumns,
          [](std::string_view line) { return has(line, "= serving benchmark result ="); },
          read_server_bench,
          [](std::string_view start) {
            return starts_json(start) && has(start, "\"total_output_tokens\"");
          }};
}

}  // namespace gemmcast::importers
