#include "runs.hpp"

#include <fmt/format.h>

#include <set>

#include "app/runs.hpp"
#include "core/text.hpp"
#include "forest/parallel.hpp"
#include "forest/random.hpp"
#include "learn/statistics.hpp"
#include "store/built_in.hpp"

namespace gemmcast::accuracy {
namespace {

/// Rows of one source and setting become one, with the median of each figure.
std::vector<Cells> distinct_rows(const std::string& path, RunFigures figures,
                                 void (*complete)(Cells&)) {
  std::map<Cells, std::map<std::string, std::vector<double>>> settings;
  for (Cells row : rows_of(path)) {
    complete(row);
    Cells setting = row;
    std::erase_if(setting, [&](const auto& cell) {
      return std::ranges::count(figures, cell.first, &RunFigure::column) > 0 ||
             cell.first == "notes" || (cell.first == "engine_version" && !row.contains("x_load")) ||
             (cell.first.starts_with("x_") && cell.first != "x_load");
    });
    for (const RunFigure& figure : figures) {
      const std::string column(figure.column);
      const bool is_sound =
          figure.quantity == RunFigure::Quantity::memory || row["x_suspect"] != "1";
      if (const auto value = parse_number(row[column]); value && is_sound)
        settings[setting][column].push_back(*value);
    }
  }
  std::vector<Cells> rows;
  for (auto& [setting, values] : settings) {
    Cells& row = rows.emplace_back(setting);
    for (const RunFigure& figure : figures) row[std::string(figure.column)];
    for (auto& [column, repeats] : values)
      row[column] = fmt::format("{}", learn::quantile(repeats, 0.5));
  }
  return rows;
}

void complete_serving(Cells& row) {
  // ml-energy does not publish its prompts' lengths.
  if (row["input_tokens"].empty())
    row["input_tokens"] = note_of(row, "task") == "gpqa" ? "250" : "500";
  row["generated_tokens"] = note_of(row, "generated_context");
  row["max_batch"] = note_of(row, "max_num_seqs");
}

void complete_nothing(Cells& /*row*/) {}

void complete_fine_tune(Cells& row) {
  if (row["x_memory_kind"] == "allocated")
    row["peak_memory_allocated_gib"] = std::exchange(row["peak_memory_gib"], "");
}

std::optional<double> serving_lab_spread(const Cells& row) {
  const std::string& source = row.at("source");
  // Its MI300X reached a tenth of the roofline, and would pass for every other maker's board.
  if (source == "argonne" && row.at("device").starts_with("mi")) return std::nullopt;
  // The overheads are for today's engines, and these ran those of 2024.
  return source == "argonne" || source == "nvidia-trtllm" ? 6 : 1;
}

void complete_training(Cells& row) {
  row["virtual_stages"] = note_of(row, "virtual_stages");
  row["weights"] = to_lower(row["notes"]).find("qlora") != std::string::npos ? "int4" : "";
  if (row["source"] == "torchtune") {
    const auto says = [&](const char* words) {
      return row["notes"].find(words) != std::string::npos;
    };
    row["optimizer"] = says("8-bit") ? "adam-8bit" : "";
    row["offload"] = says("cpu offload") ? "weights" : "";
    row["fused_loss"] = says("packed") && !says("chunked") ? "0" : "";
  }
  row["optimizer_dtype"] = row["source"] == "torchtune" ? "bf16" : "";
  for (const char* column : {"optimizer", "offload", "fused_loss"}) row[column];
  // With a pipeline, nanotron's memory is of any one stage.
  if (row["source"] == "nanotron" && row["pipeline"] != "1") row["peak_memory_gib"].clear();
}

std::shared_ptr<Model> model_with(const JobModel& jobs) {
  auto model = std::make_shared<Model>(built_in_model());
  model->jobs = jobs;
  return model;
}

app::StoredRuns stored_runs(const std::string& path, const std::vector<Cells>& rows) {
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
  app::StoredRuns stored;
  TableReader table(path, text, {"device"});
  Findings findings;
  app::RunReader(session, stored).read(table, {path}, {}, findings);
  if (stored.runs.size() < rows.size()) Findings::refuse(findings.list());
  return stored;
}

}  // namespace

std::vector<Cells> rows_of(const std::string& path) {
  TableReader table(std::make_unique<TextSource>(path), {"source"}, TableReader::Names::as_written);
  std::vector<Cells> rows;
  while (table.next()) {
    Cells& row = rows.emplace_back();
    for (std::size_t at = 0; at < table.names().size(); ++at)
      row[table.names()[at]] = table.text(at);
  }
  return rows;
}

std::string note_of(const Cells& row, const std::string& key) {
  for (const std::string_view note : split(row.at("notes"), ';')) {
    if (trim(note).starts_with(key + "=")) return std::string(trim(note).substr(key.size() + 1));
  }
  return "";
}

PublicRun public_run(Cells row, MeasuredRun run, std::optional<double> lab_spread) {
  run.lab = static_cast<std::uint32_t>(forest::Random::stream_of(row.at("source")));
  PublicRun one{std::move(row), run};
  run.lab_spread = lab_spread.value_or(1);
  if (Findings ignored; lab_spread && screen(run, ignored)) one.fitted = std::move(run);
  return one;
}

PublicRuns runs_of(const std::string& path, const std::vector<Cells>& rows,
                   std::optional<double> (*lab_spread_of)(const Cells&), const JobModel& near) {
  Session session = Session().with_model(model_with(near));
  app::StoredRuns stored = stored_runs(path, rows);
  app::RunReader reader(session, stored);
  PublicRuns runs;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    runs.push_back(public_run(rows[at], reader.run_of(at), lab_spread_of(rows[at])));
    runs.back().path = path;
  }
  return runs;
}

PublicRuns serving_runs(const Bench& bench) {
  constexpr std::array kFiles{"llm/serving", "field/serving", "field/features"};
  std::array<PublicRuns, kFiles.size()> by_file;
  forest::parallel_for(kFiles.size(), forest::available_threads(), [&](std::size_t at) {
    const std::string path = fmt::format("{}/{}.csv.gz", bench.folder(), kFiles.at(at));
    by_file.at(at) = runs_of(
        path, distinct_rows(path, serving_figures(), at == 0 ? complete_serving : complete_nothing),
        serving_lab_spread);
  });
  PublicRuns runs;
  for (PublicRuns& some : by_file) std::ranges::move(some, std::back_inserter(runs));
  return runs;
}

std::vector<MeasuredRun> simulated_under(const PublicRuns& runs,
                                         std::span<const std::shared_ptr<const JobModel>> models) {
  std::map<std::pair<const JobModel*, std::string>, std::vector<std::size_t>> by_model;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    if (models[at]) by_model[{models[at].get(), runs[at].path}].push_back(at);
  }
  std::vector<MeasuredRun> simulated(runs.size());
  forest::parallel_for(by_model.size(), forest::available_threads(), [&](std::size_t index) {
    const auto& [key, places] = *std::next(by_model.begin(), static_cast<std::ptrdiff_t>(index));
    std::vector<Cells> rows;
    for (const std::size_t at : places) rows.push_back(runs[at].row);
    const auto unfitted = [](const Cells&) { return std::optional<double>(); };
    for (std::size_t at = 0; PublicRun & run : runs_of(key.second, rows, unfitted, *key.first))
      simulated[places[at++]] = std::move(run.tested);
  });
  return simulated;
}

PublicRuns training_runs(const Bench& bench) {
  PublicRuns runs;
  for (const auto& [folder, complete] :
       {std::pair{"llm", &complete_training}, {"field", &complete_fine_tune}}) {
    const std::string path = fmt::format("{}/{}/training.csv.gz", bench.folder(), folder);
    std::ranges::move(runs_of(path, distinct_rows(path, training_figures(), complete),
                              [](const Cells&) { return std::optional(1.0); }),
                      std::back_inserter(runs));
  }
  return runs;
}

std::vector<std::shared_ptr<const JobModel>> held_out_by(
    const PublicRuns& runs, const std::function<std::string(const Cells&)>& group_of, Folds folds) {
  std::map<std::string, std::size_t> places;
  for (const PublicRun& run : runs) places[group_of(run.row)];
  places.erase("");
  for (std::size_t groups = 0; auto& [group, place] : places) place = groups++;
  const auto models_of = [&](std::size_t count, bool tries_labs) {
    std::vector<JobModel> models(std::min(places.size(), count));
    forest::parallel_for(models.size(), forest::available_threads(), [&](std::size_t fold) {
      Runs kept;
      std::set<Software::Kind> tested;
      for (const PublicRun& run : runs) {
        const auto place = places.find(group_of(run.row));
        if (place != places.end() && place->second % count == fold) {
          tested.insert(run.tested.standing.software.kind);
        } else if (run.fitted) {
          kept.push_back(&*run.fitted);
        }
      }
      std::erase_if(kept, [&](const MeasuredRun* run) {
        return !tested.contains(run->standing.software.kind);
      });
      models[fold] = train_jobs(kept, 1, tries_labs);
    });
    return models;
  };
  const std::vector<JobModel> ranges = models_of(folds.of_intervals, true);
  const std::vector<JobModel> fits =
      folds.of_overheads == folds.of_intervals ? ranges : models_of(folds.of_overheads, false);
  std::map<std::string, std::shared_ptr<const JobModel>> by_group;
  for (const auto& [group, place] : places) {
    JobModel model = fits[place % folds.of_overheads];
    model.error_ranges = ranges[place % folds.of_intervals].error_ranges;
    by_group[group] = std::make_shared<const JobModel>(std::move(model));
  }
  std::vector<std::shared_ptr<const JobModel>> models;
  for (const PublicRun& run : runs) models.push_back(by_group[group_of(run.row)]);
  return models;
}

JobModel calibrated_on(const std::string& path, const std::vector<Cells>& rows,
                       const JobModel& base) {
  const app::StoredRuns stored = stored_runs(path, rows);
  Session session;
  // Stated values replace the built-in ones, and the user's offsets then move them.
  const Standing like = runs_of(path, {rows.front()}, serving_lab_spread).front().tested.standing;
  const std::shared_ptr<Model> model = model_with({});
  model->jobs.stated[scopes_of(like.software, *like.device).back()] =
      named_values(overheads_of(base, like.software, *like.device));
  Findings ignored;
  app::fit_runs(model, stored, session, 1, ignored);
  return model->jobs;
}

JobModel trained_on(const PublicRuns& runs) {
  Runs all;
  for (const PublicRun& run : runs) {
    if (run.fitted) all.push_back(&*run.fitted);
  }
  return train_jobs(all, forest::available_threads());
}

}  // namespace gemmcast::accuracy
