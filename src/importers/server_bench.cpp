// The results of `vllm bench serve` and of SGLang's bench_serving: JSON, JSON Lines, or the block
// that they print.

#include <cmath>

#include "gemmcast/data/json_value.hpp"
#include "reading.hpp"

namespace gemmcast::importers {
namespace {

/// By the keys of the JSON.
using ServerResult = std::map<std::string, std::string, std::less<>>;

void emit_server_result(Reading& reading, ServerResult result) {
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
                                                                          : "vllm")
      .set("input_tokens", *input / *requests)
      .set("output_tokens", *output / *requests);
  if (reading.options.device) reading.set_text("device", reading.options.device->name);
  if (has(result["kv_cache_dtype"], "fp8")) reading.set_text("kv_dtype", "fp8");
  for (const auto& [column, key] : {std::pair{"requests", "completed"},
                                    {"tensor", "tp_size"},
                                    {"pipeline", "pp_size"},
                                    {"expert", "ep_size"}})
    reading.set(column, count_cell(whole_number(result[key])));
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
  // A rate that the server kept up with is the load. Otherwise that is the requests under way.
  if (number("request_rate") && served_per_s > 0.8 * *number("request_rate") &&
      under_way < 0.8 * number("max_concurrency").value_or(HUGE_VAL)) {
    reading.set("rate", *number("request_rate"));
  } else if (number("max_concurrency")) {
    reading.set("concurrency", std::min(*number("max_concurrency"), *requests));
  } else {
    reading.note(
        "a run states no concurrency and no rate that it kept up with, so its mean concurrency is "
        "taken");
    reading.set("concurrency", std::max(1.0, std::round(under_way)));
  }
  reading.emit();
}

void read_server_json(Reading& reading, const JsonValue& json) {
  ServerResult result;
  for (const JsonValue* object : {json.find("server_info"), &json}) {
    for (const JsonValue& item : object == nullptr ? std::span<const JsonValue>() : object->items)
      result[item.key] = item.text;
  }
  emit_server_result(reading, std::move(result));
}

void read_server_console(Reading& reading, std::string_view text) {
  static const std::map<std::string, std::string> keys{
      {"backend", "backend"},
      {"traffic request rate", "request_rate"},
      {"request rate configured (rps)", "request_rate"},
      {"max request concurrency", "max_concurrency"},
      {"maximum request concurrency", "max_concurrency"},
      {"successful requests", "completed"},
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
  ServerResult result;
  bool is_in_block = false;
  for (const std::string_view written : split(text, '\n')) {
    std::string line = to_lower(written);
    strip_colours(line);
    // The older script prints the load before the block.
    const bool is_title = has(line, "serving benchmark result");
    if (is_in_block && (is_title || trim(line).starts_with("=====")))
      emit_server_result(reading, std::exchange(result, {}));
    is_in_block = is_title || (is_in_block && !trim(line).starts_with("====="));
    if (const auto key = keys.find(std::string(until(line, ":"))); key != keys.end())
      result[key->second] = trim(after(line, ":"));
  }
  if (is_in_block) emit_server_result(reading, result);
}

void read_server_bench(Reading& reading) {
  const std::string text = reading.whole_text();
  if (!starts_json(text)) return read_server_console(reading, text);
  for_each_json_row(text, [&](const JsonValue& json) { read_server_json(reading, json); });
}

}  // namespace

FileFormat server_bench_format() {
  return {
      "server-bench",
      Kind::servers,
      "model device engine kv_dtype tensor pipeline expert input_tokens output_tokens concurrency "
      "rate requests ttft_ms tpot_ms output_tokens_per_s "
      "x_median_ttft_ms x_p99_ttft_ms x_p99_tpot_ms x_median_itl_ms x_duration_s x_offered_rate",
      [](std::string_view line) { return has(line, "= serving benchmark result ="); },
      read_server_bench,
      [](std::string_view start) {
        return starts_json(start) && has(start, "\"total_output_tokens\"");
      }};
}

}  // namespace gemmcast::importers
