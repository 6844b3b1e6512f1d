#include "runs.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "forest/random.hpp"
#include "gemmcast/error.hpp"
#include "job_rows.hpp"
#include "learn/training.hpp"
#include "serving/server.hpp"
#include "support.hpp"

namespace gemmcast::app {
namespace {

constexpr std::size_t kMostRuns = 20'000;

RunFigures figures_of(std::string_view command) {
  return command == "network"        ? network_figures()
         : command == "plan serving" ? serving_figures()
                                     : training_figures();
}

/// Of the row that the table is at. One table may mix networks with another kind.
std::string command_of(const TableReader& table) {
  const auto has = [&](std::string_view name) { return table.column(name).has_value(); };
  if (has("network") && (!has("config") || !table.text(table.column("network")).empty()))
    return "network";
  if (has("tpot_ms") || has("ttft_ms") || has("output_tokens_per_s") || has("tpot_p50_ms") ||
      has("cache_tokens"))
    return "plan serving";
  if (has("tokens_per_s") || has("peak_memory_gib") || has("peak_memory_allocated_gib"))
    return "plan training";
  if (!has("config")) return "network";
  return has("global_batch") || has("micro_batch") ? "plan training" : "plan serving";
}

std::optional<std::size_t> column_of(const TableReader& table, const RunFigure& figure,
                                     RunFigures figures) {
  if (figure.column == "runtime_ms" && table.column("step_ms")) return table.column("step_ms");
  if (figure.quantity != RunFigure::Quantity::power) return table.column(figure.column);
  // A table's reader gives every spelling of a power one name. A network's is of all its GPUs,
  // unless the header says otherwise.
  const std::optional<std::size_t> column = table.column("power_w");
  const bool is_of_all = column && std::ranges::count(figures, "power_w", &RunFigure::column) > 0 &&
                         to_lower(table.header()[*column]).find("gpu") == std::string::npos;
  return is_of_all == (figure.column == "power_w") ? column : std::nullopt;
}

/// A source's doubt is of its speeds, and leaves its memory.
Cells figures_in(const TableReader& table, RunFigures figures) {
  const bool is_suspect = table.number(table.column("x_suspect")) == 1.0;
  Cells cells;
  for (const RunFigure& figure : figures) {
    const std::optional<double> value = table.positive(column_of(table, figure, figures));
    if (value && (!is_suspect || figure.quantity == RunFigure::Quantity::memory))
      cells[std::string(figure.column)] = fmt::format("{}", *value);
  }
  if (table.text(table.column("x_memory_kind")) == "allocated" && cells.contains("peak_memory_gib"))
    cells["peak_memory_allocated_gib"] = cells.extract("peak_memory_gib").mapped();
  if (cells.empty())
    throw InputError(is_suspect ? "x_suspect is 1"
                                : fmt::format("no {} or other figure", figures[0].column));
  return cells;
}

}  // namespace

std::vector<std::string> run_marks() {
  return {
      "network", "samples_per_s", "tpot_ms",         "ttft_ms",      "output_tokens_per_s",
      "config",  "tokens_per_s",  "peak_memory_gib", "cache_tokens", "peak_memory_allocated_gib"};
}

RunReader::RunReader(Session& session, StoredRuns& stored)
    : m_session(session), m_stored(stored), m_jobs(session) {
  for (const char* command : {"network", "plan serving", "plan training"})
    m_forms.try_emplace(command, command);
}

void RunReader::make_self_contained(Cells& run) {
  if (const auto link = run.find("link"); link != run.end()) {
    for (const std::string_view word : split(link->second, ',')) {
      if (file_of(std::string(word), m_session))
        throw InputError(
            "a run's link must be a preset: give calibrate the output of nccl-tests as a file of "
            "its own");
    }
  }
  if (run.contains("traffic") && std::ranges::count(kTrafficKinds, run["traffic"]) == 0)
    throw InputError("a model keeps no log: give the run's rate, lengths and spreads");
  if (const auto device = run.find("device"); device != run.end()) {
    std::string& known = m_names["device " + device->second];
    device->second = known.empty() ? known = m_session.device(device->second)->name : known;
  }
  const auto subject = run.find(run["command"] == "network" ? "network" : "config");
  if (subject == run.end() || workload::find_built_in(subject->second)) return;
  std::string& name = m_names[subject->second];
  if (name.empty()) {
    const workload::Workload workload = load_workload(subject->second, {}, m_session);
    const std::string text = to_json(workload);
    name = fmt::format("{} #{:x}", workload.name, forest::Random::stream_of(text));
    m_stored.workloads[name] = text;
  }
  subject->second = name;
}

std::size_t RunReader::read(TableReader& table, const TableSource& source, const Cells& flags,
                            Findings& findings) {
  std::map<std::string, JobRows> rows_by_command;
  std::size_t count = 0;
  for (; table.next(); ++count) {
    if (count == kMostRuns)
      table.fail(fmt::format("a table may have up to {} measured runs", kMostRuns));
    const Form& form = m_forms.at(command_of(table));
    const auto config = flags.find(form.command == "network" ? "network" : "config");
    // The columns that are not read are named once.
    const Listener quiet;
    JobRows& rows =
        rows_by_command
            .try_emplace(form.command, table, form, source,
                         config == flags.end() ? std::nullopt : std::optional(config->second),
                         rows_by_command.empty() ? m_session.options().listener : quiet)
            .first->second;
    const std::size_t index = m_stored.runs.size();
    const std::string location = fmt::format("{}:{}", table.name(), table.line());
    try {
      const Cells own = rows.settings();
      Cells run = own;
      for (const auto& [flag, text] : flags) {
        const Field* field = form.find(flag);
        if (field != nullptr && field->is_column &&
            !(form.command == "plan serving" && displaces(own, field->name)))
          run.emplace(field->name, text);
      }
      run.merge(figures_in(table, figures_of(form.command)));
      run["command"] = form.command;
      make_self_contained(run);
      m_stored.runs.push_back(std::move(run));
      m_stored.locations.resize(index + 1);
      m_stored.locations.back() = location;
      check(index);
    } catch (const InputError& error) {
      findings.note(fmt::format("left out ({})", error.what()), location);
      m_stored.runs.resize(index);
      m_stored.locations.resize(index);
    }
  }
  return count;
}

std::pair<Form&, MeasuredRun::Values> RunReader::filled_form(std::size_t index) {
  const Cells& cells = m_stored.runs.at(index);
  const auto found = m_forms.find(cells.contains("command") ? cells.at("command") : "");
  if (found == m_forms.end()) throw InputError("a stored run is of no command");
  Form& form = found->second;
  std::visit([](auto& request) { request = std::decay_t<decltype(request)>(); }, form.request);
  const RunFigures figures = figures_of(form.command);
  MeasuredRun::Values measured;
  for (const auto& [name, text] : cells) {
    const auto figure = std::ranges::find(figures, name, &RunFigure::column);
    if (figure != figures.end()) {
      measured.at(static_cast<std::size_t>(figure - figures.begin())) = parse_positive(text, name);
    } else if (const Field* field = form.find(name); field != nullptr && field->is_column) {
      const auto stored = m_stored.workloads.find(text);
      field->set({stored == m_stored.workloads.end() ? text : stored->second});
    }
  }
  return {form, measured};
}

void RunReader::check(std::size_t index) {
  // A server that starts can be simulated, which takes far longer.
  if (const auto* request = std::get_if<ServingRequest>(&filled_form(index).first.request)) {
    const Serving serving = m_jobs.one_job(*request);
    const Server started(m_jobs.costs(), m_jobs.workload_of(request->settings), serving);
  } else {
    run_of(index);
  }
}

MeasuredRun RunReader::run_of(std::size_t index) {
  const auto [form, measured] = filled_form(index);
  MeasuredRun run;
  if (const auto* network = std::get_if<NetworkRequest>(&form.request)) {
    const NetworkJob job = m_jobs.one_job(*network);
    const workload::Workload& workload = m_jobs.workload_of(*network);
    run = m_stored.runs[index].contains("output_tokens_per_s")
              ? measured_generation(m_jobs.costs(), workload, job)
              : measured_run(m_jobs.costs(), workload, job);
  } else if (const auto* plan = std::get_if<TrainingRequest>(&form.request)) {
    const Training training = m_jobs.one_job(*plan);
    run = measured_run(m_jobs.costs(), m_jobs.workload_of(plan->settings), training);
  } else {
    const auto& request = std::get<ServingRequest>(form.request);
    const Serving serving = m_jobs.one_job(request);
    run = measured_run(m_jobs.costs(), m_jobs.workload_of(request.settings), serving);
  }
  run.measured = measured;
  const bool is_new = index < m_stored.locations.size() && !m_stored.locations[index].empty();
  run.location = is_new ? m_stored.locations[index] : fmt::format("the model's run {}", index + 1);
  return run;
}

std::size_t fit_runs(const std::shared_ptr<Model>& model, StoredRuns stored, const Session& session,
                     int threads, Findings& findings) {
  // A server's runs are simulated again under each fit, which then starts from nearer.
  constexpr int kServerRounds = 3;
  model->jobs = {.stated = model->jobs.stated};
  Session quiet = session.with_model(model);
  quiet.options().listener = {};
  quiet.options().may_read_files = false;
  std::set<Cells> seen;
  std::vector<Cells> kept;
  // By their place among the stored ones.
  std::vector<std::size_t> places;
  std::vector<MeasuredRun> usable;
  RunReader reader(quiet, stored);
  for (std::size_t index = 0; index < stored.runs.size(); ++index) {
    if (!seen.insert(stored.runs[index]).second) continue;
    kept.push_back(stored.runs[index]);
    try {
      MeasuredRun run = reader.run_of(index);
      remember_device(*model, *run.standing.device);
      if (!screen(run, findings)) continue;
      usable.push_back(std::move(run));
      places.push_back(index);
    } catch (const InputError& error) {
      findings.note(fmt::format("left out ({})", error.what()),
                    fmt::format("the model's run {}", index + 1));
    }
  }
  const auto is_simulated = [](const MeasuredRun& run) {
    return run.figures.data() == serving_figures().data();
  };
  for (int round = 1; round < kServerRounds && std::ranges::any_of(usable, is_simulated); ++round) {
    fit_overheads(model->jobs, all_of(usable), threads);
    RunReader nearer(quiet, stored);
    for (std::size_t at = 0; at < usable.size(); ++at) {
      if (is_simulated(usable[at])) usable[at].predict = nearer.run_of(places[at]).predict;
    }
  }
  calibrate_jobs(model->jobs, all_of(usable), threads);
  model->jobs.runs = std::move(kept);
  model->jobs.workloads = std::move(stored.workloads);
  return usable.size();
}

}  // namespace gemmcast::app
