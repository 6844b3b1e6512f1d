#include "runs.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "learn/statistics.hpp"

namespace gemmcast::accuracy {
namespace {

using ColumnNames = std::vector<std::string_view>;

/// From `notes`, which holds `key=value; ...`.
std::string note_of(const Cells& row, const std::string& key) {
  for (const std::string_view note : split(row.at("notes"), ';')) {
    if (trim(note).starts_with(key + "=")) return std::string(trim(note).substr(key.size() + 1));
  }
  return "";
}

/// Rows of one source and setting become one, with the median of each figure.
std::vector<Cells> distinct_rows(const std::string& path, const ColumnNames& figures,
                                 void (*complete)(Cells&)) {
  TableReader table(std::make_unique<TextSource>(path), {"config"}, TableReader::Names::as_written);
  std::map<Cells, std::map<std::string_view, std::vector<double>>> settings;
  while (table.next()) {
    Cells row;
    for (std::size_t at = 0; at < table.names().size(); ++at)
      row[table.names()[at]] = table.text(at);
    complete(row);
    std::erase_if(row, [&](const auto& cell) {
      return std::ranges::count(figures, cell.first) > 0 || cell.first == "notes" ||
             cell.first == "engine_version" || cell.first.starts_with("x_");
    });
    for (const std::string_view figure : figures) {
      const bool is_sound =
          figure == "peak_memory_gib" || table.number(table.column("x_suspect")) != 1.0;
      if (const auto value = table.number(table.column(figure)); value && is_sound)
        settings[row][figure].push_back(*value);
    }
  }
  std::vector<Cells> rows;
  for (auto& [setting, values] : settings) {
    Cells& row = rows.emplace_back(setting);
    for (const std::string_view figure : figures)
      row[std::string(figure)] =
          values[figure].empty() ? "" : fmt::format("{}", learn::quantile(values[figure], 0.5));
  }
  return rows;
}

/// A source's weight grows with the root of its settings.
template <typename Set>
Runs<Set> runs_of(const std::string& path, std::vector<Cells> rows, const auto& request,
                  double (*trust_of)(const Cells&)) {
  std::string text;
  for (const Cells& row : rows) {
    Row names, cells;
    for (const auto& [name, cell] : row) {
      names.emplace_back(name);
      cells.emplace_back(cell);
    }
    text += (text.empty() ? csv_line(names) : "") + csv_line(cells);
  }
  Session session;
  Runs<Set> runs{std::move(rows), app::read_trials({path, text}, request, session)};
  for (std::size_t figure = 0; figure < runs.trials.front().measured.size(); ++figure) {
    std::map<std::string, double> counts;
    for (std::size_t at = 0; at < runs.rows.size(); ++at)
      counts[runs.rows[at]["source"]] += runs.trials[at].measured[figure] ? 1 : 0;
    for (std::size_t at = 0; at < runs.rows.size(); ++at)
      runs.trials[at].weights[figure] *=
          trust_of(runs.rows[at]) * 10 / std::sqrt(std::max(counts[runs.rows[at]["source"]], 25.0));
  }
  return runs;
}

void complete_serving(Cells& row) {
  // ml-energy does not publish its prompts' lengths.
  if (row["input_tokens"].empty())
    row["input_tokens"] = note_of(row, "task") == "gpqa" ? "250" : "500";
  row["generated_tokens"] = note_of(row, "generated_context");
  row["max_batch"] = note_of(row, "max_num_seqs");
}

void complete_training(Cells& row) {
  row["virtual_stages"] = note_of(row, "virtual_stages");
  row["weights"] = to_lower(row["notes"]).find("qlora") != std::string::npos ? "int4" : "";
}

}  // namespace

Runs<system::EngineConstants> serving_runs(const Bench& bench) {
  const std::string path = bench.folder() + "/llm/serving.csv.gz";
  return runs_of<system::EngineConstants>(
      path,
      distinct_rows(path, {"ttft_ms", "tpot_ms", "output_tokens_per_s", "gpu_power_w"},
                    complete_serving),
      ServingRequest{}, [](const Cells& row) {
        // Its MI300X reached a tenth of the roofline, and would pass for every other maker's board.
        if (row.at("source") == "argonne" && row.at("device").starts_with("mi")) return 0.0;
        // The constants are for today's engines, and these ran those of 2024.
        return row.at("source") == "argonne" || row.at("source") == "nvidia-trtllm" ? 0.1 : 1.0;
      });
}

Runs<system::FrameworkConstants> training_runs(const Bench& bench) {
  const std::string path = bench.folder() + "/llm/training.csv.gz";
  std::vector<Cells> rows =
      distinct_rows(path, {"tokens_per_s", "peak_memory_gib"}, complete_training);
  // With a pipeline, nanotron's memory is of any one stage.
  for (Cells& row : rows) {
    if (row["source"] == "nanotron" && row["pipeline"] != "1") row["peak_memory_gib"].clear();
  }
  std::erase_if(rows, [](const Cells& row) {
    return row.at("tokens_per_s").empty() && row.at("peak_memory_gib").empty();
  });
  // torchtune saves memory in ways that no column states.
  return runs_of<system::FrameworkConstants>(
      path, std::move(rows), TrainingRequest{},
      [](const Cells& row) { return row.at("source") == "torchtune" ? 0.3 : 1.0; });
}

}  // namespace gemmcast::accuracy
