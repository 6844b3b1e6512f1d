// The output of llama.cpp's llama-bench: its Markdown table, CSV, JSON or JSON Lines.

#include <fmt/format.h>

#include "data/json_value.hpp"
#include "reading.hpp"

namespace gemmcast::importers {
namespace {

/// From such as `llama 8B Q4_K - Medium`, or `llama 8B IQ4_XS - 4.25 bpw`.
std::string weights_of(const std::string& model_type) {
  const std::string text = to_lower(model_type);
  const std::string_view stem = trim(std::string_view(text).substr(0, text.find(" - ")));
  const std::string_view size = after(text, " - ");
  const std::vector<std::string_view> words = words_of(stem);
  std::string type;
  for (const std::string_view word : words) {
    if (word == "f16" || word == "bf16" || word == "mxfp4" ||
        ((word.starts_with('q') || word.starts_with("iq")) && has(word, "_")))
      type = word == "f16" ? "fp16" : word;
  }
  if (type == "iq3_s" && has(stem, "mix")) return "iq3_m";
  if (type.ends_with("_k") && !size.empty() && !(type == "q2_k" && size.starts_with('m')))
    type += fmt::format("_{}", size.front());
  return type;
}

/// With the names of its JSON.
void emit_test(Reading& reading, Cells test) {
  const auto number = [&](const char* key) { return parse_number(test[key]).value_or(0); };
  const double prompt = number("n_prompt"), answer = number("n_gen"), depth = number("n_depth");
  const double tokens_per_s = number("avg_ts");
  if (!(tokens_per_s > 0 && prompt + answer > 0))
    return reading.skip("left out, as they have no rate");
  const bool is_on_gpu = test["n_gpu_layers"] != "0" && test["backends"] != "CPU";
  const std::vector<std::string_view> gpus = split(test["gpu_info"], ',');
  if (reading.options.device) {
    reading.set_text("device", reading.options.device->name);
  } else if (is_on_gpu && !test["gpu_info"].empty()) {
    reading.set_text("device", trim(gpus.front()));
  }
  if (is_on_gpu && gpus.size() > 1 && test["split_mode"] != "none")
    reading.set("pipeline", std::ssize(gpus));
  const double gpu_layers = number("n_gpu_layers");
  if ((gpu_layers > 0 && gpu_layers < 99) || number("n_cpu_moe") > 0)
    reading.note("a run may have kept layers on the CPU, which no plan does: see x_gpu_layers");
  if (!is_on_gpu && !(reading.options.device && reading.options.device->is_cpu())) {
    reading.set("x_suspect", std::int64_t{1});
    reading.note("a run was on the CPU, so it is marked x_suspect unless --device is a CPU");
  }
  const double time_ms = 1e3 * (prompt + answer) / tokens_per_s;
  reading
      .set_text("model",
                test["model_filename"].empty() ? test["model_type"] : test["model_filename"])
      .set_text("engine", "llama.cpp")
      .set_text("weights", weights_of(test["model_type"]))
      .set_text("kv_dtype", test["type_k"] == "q8_0"           ? "int8"
                            : test["type_k"].starts_with("q4") ? "fp4"
                                                               : "")
      .set("chunk_tokens", count_cell(whole_number(test["n_ubatch"])))
      .set_text("batching", "static")
      .set("concurrency", std::int64_t{1})
      .set("input_tokens", std::max(1.0, depth + prompt))
      .set("output_tokens", std::max(1.0, answer))
      .set("x_gpu_layers", cell_of(parse_number(test["n_gpu_layers"])));
  // The tokens of its depth are in the cache before the clock starts.
  if (depth > 0 && prompt > 0) reading.set("prefix_hit_rate", depth / (depth + prompt));
  if (prompt > 0 && answer > 0) {
    reading.set("output_tokens_per_s", 1e3 * answer / time_ms);
  } else {
    reading.set(prompt > 0 ? "ttft_ms" : "tpot_ms", prompt > 0 ? time_ms : time_ms / answer);
  }
  reading.emit();
}

/// The table names a test such as `pp512`, `tg128 @ d4096` or `pp512+tg128`, once with a space.
Cells test_of_row(Cells row) {
  std::string name = row["test"];
  std::erase(name, ' ');
  for (const auto& [key, mark] : {std::pair{"n_prompt", "pp"}, {"n_gen", "tg"}, {"n_depth", "@d"}})
    row[key] = until(after(name, mark), "+@");
  row["avg_ts"] = until(row["t/s"], " ");
  for (const auto& [key, heading] :
       {std::pair{"model_type", "model"}, {"backends", "backend"}, {"n_gpu_layers", "ngl"}})
    row[key] = row[heading];
  return row;
}

void read_llama_bench(Reading& reading) {
  if (starts_json(reading.source().peek(4096))) {
    return for_each_json_row(reading.whole_text(), [&](const JsonValue& json) {
      Cells test;
      for (const JsonValue& item : json.items) test[item.key] = item.text;
      emit_test(reading, std::move(test));
    });
  }
  std::vector<std::string> header;
  while (reading.next_line()) {
    const bool is_table = reading.line().starts_with('|');
    const std::vector<std::string> cells =
        is_table ? cells_of(reading.line(), '|') : cells_of(reading.line());
    if (std::ranges::count(cells, is_table ? "t/s" : "avg_ts") > 0) {
      header = cells;
      continue;
    }
    if (cells.size() != header.size() || has(reading.line(), "---")) continue;
    Cells row;
    for (std::size_t at = 0; at < cells.size(); ++at) row[header[at]] = cells[at];
    emit_test(reading, is_table ? test_of_row(std::move(row)) : std::move(row));
  }
}

}  // namespace

FileFormat llama_bench_format() {
  return {"llama-bench",
          Kind::servers,
          "model device engine weights kv_dtype pipeline chunk_tokens batching concurrency "
          "input_tokens output_tokens prefix_hit_rate ttft_ms tpot_ms output_tokens_per_s "
          "x_gpu_layers x_suspect",
          [](std::string_view line) {
            return (line.starts_with("| model") && has(line, " t/s |")) ||
                   (has(line, "build_commit") && has(line, "avg_ts"));
          },
          read_llama_bench,
          [](std::string_view start) { return starts_json(start) && has(start, "\"avg_ts\""); }};
}

}  // namespace gemmcast::importers
