// The JSON of AIPerf and of GuideLLM. They load any server, and do not name its engine.

#include <fmt/format.h>

#include "data/json_value.hpp"
#include "server_bench.hpp"

namespace gemmcast::importers {
namespace {

/// Along a path of keys between dots. A list stands for its first item.
const JsonValue* member_at(const JsonValue& json, std::string_view path) {
  const JsonValue* value = &json;
  for (const std::string_view key : split(path, '.')) {
    value = value->find(key);
    if (value != nullptr && value->type == JsonValue::Type::array)
      value = value->items.empty() ? nullptr : &value->items.front();
    if (value == nullptr) break;
  }
  return value;
}

/// Of the first path that is there, as versions move their settings.
std::string text_at(const JsonValue& json, std::initializer_list<std::string> paths) {
  for (const std::string& path : paths) {
    if (const JsonValue* value = member_at(json, path)) return value->text;
  }
  return "";
}

void set_lengths(Cells& result, const std::string& mean_input, const std::string& mean_output) {
  const double requests = parse_number(result["completed"]).value_or(0);
  result["total_input_tokens"] = fmt::format("{}", requests * parse_number(mean_input).value_or(0));
  result["total_output_tokens"] =
      fmt::format("{}", requests * parse_number(mean_output).value_or(0));
}

/// Its settings of the load: the last phase that is no warm-up, or the older `loadgen`.
const JsonValue* aiperf_load(const JsonValue& json) {
  const JsonValue* config = json.find("input_config");
  if (config == nullptr) return nullptr;
  const JsonValue* load = config->find("loadgen");
  const JsonValue* phases = config->find("phases");
  for (const JsonValue& phase : phases == nullptr ? std::span<const JsonValue>() : phases->items) {
    if (text_at(phase, {"kind", "name"}) != "warmup" &&
        text_at(phase, {"exclude_from_results"}) != "true")
      load = &phase;
  }
  return load;
}

void read_aiperf(Reading& reading) {
  const JsonValue json = parse_json(reading.whole_text());
  const auto time_ms = [&](const std::string& metric, const char* statistic) {
    const std::string unit = text_at(json, {metric + ".unit"});
    if (!unit.empty() && unit != "ms")
      throw InputError(fmt::format("{} is in {}, and not in ms", metric, quote(unit)));
    return text_at(json, {metric + "." + statistic});
  };
  // Its inter-token latency is each request's mean, and so the TPOT.
  Cells result{{"model_id", text_at(json, {"input_config.models.items.name",
                                           "input_config.endpoint.model_names"})},
               {"completed", text_at(json, {"request_count.avg"})},
               {"failed", text_at(json, {"error_request_count.avg"})},
               {"duration", text_at(json, {"benchmark_duration.avg"})},
               {"output_throughput", text_at(json, {"output_token_throughput.avg"})},
               {"std_input_tokens", text_at(json, {"input_sequence_length.std"})},
               {"std_output_tokens", text_at(json, {"output_sequence_length.std"})},
               {"mean_ttft_ms", time_ms("time_to_first_token", "avg")},
               {"median_ttft_ms", time_ms("time_to_first_token", "p50")},
               {"p99_ttft_ms", time_ms("time_to_first_token", "p99")},
               {"mean_tpot_ms", time_ms("inter_token_latency", "avg")},
               {"p99_tpot_ms", time_ms("inter_token_latency", "p99")}};
  if (const JsonValue* load = aiperf_load(json)) {
    result["max_concurrency"] = text_at(*load, {"concurrency"});
    result["request_rate"] = text_at(*load, {"rate", "request_rate"});
    if (text_at(*load, {"type", "request_rate_mode"}) == "constant") result["arrivals"] = "even";
  }
  set_lengths(result, text_at(json, {"input_sequence_length.avg"}),
              text_at(json, {"output_sequence_length.avg"}));
  emit_server_result(reading, std::move(result), "");
}

void read_guidellm_run(Reading& reading, const JsonValue& run) {
  const auto metric = [&](const std::string& name, const std::string& statistic) {
    return text_at(run, {"metrics." + name + ".successful." + statistic});
  };
  const auto strategy = [&](const std::string& key) {
    return text_at(run, {"config.strategy." + key, "args.strategy." + key});
  };
  const auto requests = [&](const std::string& status) {
    return text_at(run, {"metrics.request_totals." + status, "request_totals." + status});
  };
  const std::string kind = strategy("type_");
  // Its own time per output token counts the wait for the first.
  Cells result{
      {"model_id", text_at(run, {"config.backend.model", "worker.backend_model"})},
      {"completed", requests("successful")},
      {"failed", requests("errored")},
      {"duration", text_at(run, {"duration"})},
      {"request_rate", strategy("rate")},
      {"arrivals", kind == "constant" ? "even" : ""},
      {"std_input_tokens", metric("prompt_token_count", "std_dev")},
      {"std_output_tokens", metric("output_token_count", "std_dev")},
      {"max_concurrency", kind == "synchronous"
                              ? "1"
                              : strategy(kind == "concurrent" ? "streams" : "max_concurrency")},
      {"output_throughput", metric("output_tokens_per_second", "mean")},
      {"mean_ttft_ms", metric("time_to_first_token_ms", "mean")},
      {"median_ttft_ms", metric("time_to_first_token_ms", "median")},
      {"p99_ttft_ms", metric("time_to_first_token_ms", "percentiles.p99")},
      {"mean_tpot_ms", metric("inter_token_latency_ms", "mean")},
      {"p99_tpot_ms", metric("inter_token_latency_ms", "percentiles.p99")}};
  set_lengths(result, metric("prompt_token_count", "mean"), metric("output_token_count", "mean"));
  emit_server_result(reading, std::move(result), "");
}

void read_guidellm(Reading& reading) {
  const JsonValue json = parse_json(reading.whole_text());
  const JsonValue* runs = json.find("benchmarks");
  if (runs == nullptr) throw InputError("it has no list of benchmarks");
  for (const JsonValue& run : runs->items) read_guidellm_run(reading, run);
}

}  // namespace

FileFormat aiperf_format() {
  return {
      "aiperf", Kind::servers, kServerColumns, nullptr, read_aiperf, [](std::string_view start) {
        return start.starts_with('{') && has(start, "\"request_throughput\"") &&
               has(start, "\"output_sequence_length\"");
      }};
}

FileFormat guidellm_format() {
  return {"guidellm",
          Kind::servers,
          kServerColumns,
          nullptr,
          read_guidellm,
          [](std::string_view start) {
            return start.starts_with('{') && has(start, "\"generative_benchmark\"");
          }};
}

}  // namespace gemmcast::importers
