// Tables of plans: to be answered, fitted to, or compared with.

#include <fmt/format.h>

#include <filesystem>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "plans.hpp"
#include "support.hpp"
#include "unused.hpp"

namespace gemmcast {
namespace app {
namespace {

/// Each row as a request: its cells are flags.
template <typename Asked>
class PlanRows {
 public:
  PlanRows(const TableSource& source, const Asked& request, const Session& session)
      : table(open_plans(source, session)),
        m_form(std::is_same_v<Asked, ServingRequest> ? "plan serving" : "plan training"),
        m_base(request),
        m_note(session.options().listener.note),
        m_folder(source.name == "-" ? "" : std::filesystem::path(source.name).parent_path()) {
    for (std::size_t column = 0; column < table->names().size(); ++column) {
      const Field* field = m_form.find(table->names()[column]);
      if (field != nullptr && field->is_column) m_fields.emplace_back(column, field);
    }
    note_unread(*table, session.options().listener.note, [&](const std::string& name) {
      constexpr std::array kFigures{"ttft_ms",     "tpot_ms",      "output_tokens_per_s",
                                    "gpu_power_w", "tokens_per_s", "peak_memory_gib"};
      const Field* field = m_form.find(name);
      return (field != nullptr && field->is_column) || name == "model" || name.starts_with("x_") ||
             name.starts_with("pred_") || std::ranges::count(kFigures, name) > 0;
    });
    if (!m_base.settings.config && !table->column("config") && !table->column("model"))
      throw InputError(table->name() + " has no column config, and no model was given");
  }

  /// Of the row that the table is at. Throws InputError.
  const Asked& read() {
    Asked& request = std::get<Asked>(m_form.request) = m_base;
    for (const auto& [column, field] : m_fields) {
      if (table->text(column).empty()) continue;
      const bool is_text = field->type == "VERSION" || field->type == "MODEL";
      field->set(
          {is_text ? std::string(table->text(column))
                   : table->plain_text(column, field->type == "N" || field->type == "WATTS,...")});
    }
    let_cells_beat_flags(request);
    std::optional<std::string>& config = request.settings.config;
    if (!has("config") && has("model")) read_model(config);
    std::error_code ignored;
    if (config != m_base.settings.config && std::filesystem::exists(m_folder / *config, ignored))
      config = m_folder / *config;
    return request;
  }

  std::unique_ptr<TableReader> table;

 private:
  [[nodiscard]] bool has(std::string_view column) const {
    return !table->text(table->column(column)).empty();
  }

  /// A cell also displaces the flags that say the same thing in another way.
  void let_cells_beat_flags(Asked& request) const {
    if constexpr (std::is_same_v<Asked, ServingRequest>) {
      if (has("rate") && !has("concurrency")) request.serving.concurrency.reset();
      if (!has("gpus") && (has("tensor") || has("pipeline") || has("attention_data")))
        request.goal.most_gpus.reset();
    }
  }

  /// A benchmark names its model as the Hub does, and the config that was given says more.
  void read_model(std::optional<std::string>& config) {
    const std::string model(table->text(table->column("model")));
    std::error_code ignored;
    if (!config || workload::find_built_in(model) ||
        std::filesystem::exists(m_folder / model, ignored)) {
      config = model;
    } else if (!std::exchange(m_has_noted_model, true)) {
      m_note(
          fmt::format("{}: the model that was given stands for {}", table->name(), quote(model)));
    }
  }

  Form m_form;
  Asked m_base;
  std::function<void(const std::string&)> m_note;
  bool m_has_noted_model = false;
  std::filesystem::path m_folder;
  std::vector<std::pair<std::size_t, const Field*>> m_fields;
};

/// `answer` gives a row's prediction, and `blank` one with the same columns.
template <typename Asked>
void answer_rows(const TableSource& source, const Asked& request, Session& session,
                 const RowSink& sink, const Record& blank, const auto& answer) {
  constexpr std::size_t kMostWarnings = 20;
  PlanRows rows(source, request, session);
  TableReader& table = *rows.table;
  std::vector<std::string> columns;
  std::vector<std::size_t> carried;
  for (std::size_t column = 0; column < table.header().size(); ++column) {
    // An earlier prediction's columns give way to the new ones.
    if (std::ranges::count(blank.cells, table.names()[column],
                           [](const auto& cell) { return cell.first; }) > 0)
      continue;
    carried.push_back(column);
    columns.emplace_back(trim(table.header()[column]));
  }
  for (const auto& [name, cell] : blank.cells) columns.push_back(name);
  sink.begin(columns);
  std::size_t failures = 0;
  while (table.next()) {
    Row row;
    for (const std::size_t column : carried) row.emplace_back(Verbatim{table.cells()[column]});
    try {
      for (auto& [name, cell] : answer(rows.read()).cells) row.push_back(std::move(cell));
    } catch (const InputError& error) {
      if (++failures <= kMostWarnings)
        session.options().listener.warn(
            fmt::format("{}:{}: {}", table.name(), table.line(), error.what()));
    }
    row.resize(columns.size());
    sink.take(row);
  }
  if (failures > kMostWarnings)
    session.options().listener.warn(
        fmt::format("{} more rows have no prediction", failures - kMostWarnings));
}

/// Hears each row's request, with the table at that row.
template <typename Asked>
void for_each_run(const TableSource& source, const Asked& request, const Session& session,
                  const auto& take) {
  constexpr std::int64_t kMostRuns = 20'000;
  PlanRows rows(source, request, session);
  for (std::int64_t count = 1; rows.table->next(); ++count) {
    try {
      if (count > kMostRuns)
        throw InputError(fmt::format("there may be up to {} measured runs", kMostRuns));
      take(rows.read(), *rows.table);
    } catch (const InputError& error) {
      rows.table->fail(error.what());
    }
  }
}

std::optional<double> measured(const TableReader& table, std::string_view column) {
  return table.positive(table.column(column));
}
bool is_suspect(const TableReader& table) { return table.number(table.column("x_suspect")) == 1.0; }

}  // namespace

std::unique_ptr<TableReader> open_plans(const TableSource& source, const Session& session) {
  importers::ForeignFile file = open_table(source);
  if (file.kind() != importers::Kind::table && file.kind() != importers::Kind::servers)
    throw InputError(
        fmt::format("{} is {}, not a table of plans", file.name(), to_string(file.kind())));
  return file.as_table_of_any({"config", "device", "gpus", "tensor", "concurrency", "input_tokens",
                               "sequence", "global_batch", "model"},
                              session.catalogue(), {.warn = session.options().listener.warn});
}

std::vector<system::Trial<system::EngineConstants>> read_trials(const TableSource& source,
                                                                const ServingRequest& request,
                                                                Session& session) {
  using Trial = system::Trial<system::EngineConstants>;
  Plans plans(session);
  const auto start = constants_for<system::Engines>(request.settings);
  std::vector<Trial> trials;
  for_each_run(source, request, session, [&](const ServingRequest& row, const TableReader& table) {
    const system::Serving serving = plans.one_plan(row);
    const std::string software(software_of(serving));
    Trial& trial = trials.emplace_back(
        Trial{software,
              {},
              {1, 0.3, 1, 1},
              [plan = settled_plan(plans.costs, plans.workload_of(row.settings), serving,
                                   start.of(software))](const system::EngineConstants& constants) {
                const system::ServingPrediction p = plan.predict(constants);
                return Trial::Figures{p.tpot_ms, p.ttft_ms, p.output_tokens_per_s, p.gpu_power_w};
              }});
    if (is_suspect(table)) return;
    trial.measured = {measured(table, "tpot_ms"), measured(table, "ttft_ms"),
                      measured(table, "output_tokens_per_s"), measured(table, "gpu_power_w")};
    // The rate mostly repeats the time for each token.
    if (trial.measured[0]) trial.weights[2] = 0.2;
  });
  return trials;
}

std::vector<system::Trial<system::FrameworkConstants>> read_trials(const TableSource& source,
                                                                   const TrainingRequest& request,
                                                                   Session& session) {
  using Trial = system::Trial<system::FrameworkConstants>;
  Plans plans(session);
  std::vector<Trial> trials;
  for_each_run(source, request, session, [&](const TrainingRequest& row, const TableReader& table) {
    const system::Training training = plans.one_plan(row);
    trials.push_back(
        {training.framework,
         {is_suspect(table) ? std::nullopt : measured(table, "tokens_per_s"),
          measured(table, "peak_memory_gib")},
         {1, 1, 0, 0},
         [plan = system::TrainingPlan(plans.costs, plans.workload_of(row.settings), training)](
             const system::FrameworkConstants& constants) {
           const system::TrainingPrediction p = plan.predict(constants);
           return Trial::Figures{p.tokens_per_s, p.memory.total_bytes() * 0x1p-30};
         }});
  });
  return trials;
}

std::vector<Expectation> serving_expectations(const std::string& path,
                                              const CompareRequest& request, Session& session) {
  const NetworkSettings& given = request.settings;
  ServingRequest base{{.config = request.config,
                       .devices = request.devices,
                       .weights = given.weights,
                       .power_limits = given.power_limits,
                       .links = given.links,
                       .constants = given.constants},
                      {.engine = request.conditions.engine},
                      {.tensor = given.split.tensor, .pipeline = given.split.pipeline}};
  if (!given.gpus.empty() && !base.goal.tensor)
    base.goal.tensor =
        std::max<std::int64_t>(1, given.gpus.front() / base.goal.pipeline.value_or(1));
  if (const auto kv = request.operation.find("kv_dtype");
      kv != request.operation.end() && !kv->second.empty())
    base.serving.kv_dtype = parse_dtype(kv->second);
  Plans plans(session);
  const auto constants = constants_for<system::Engines>(base.settings);
  std::vector<Expectation> all;
  for_each_run({path}, base, session, [&](const ServingRequest& row, const TableReader& table) {
    if (!row.settings.config) throw InputError("it does not name its model: pass --config");
    const system::Serving serving = plans.one_plan(row);
    const auto p = predict_serving(plans.costs, plans.workload_of(row.settings), serving,
                                   constants.of(software_of(serving)));
    const std::string load =
        fmt::format("{:.0f} in, {:.0f} out, {}", serving.input_tokens, serving.output_tokens,
                    serving.rate_per_s ? fmt::format("{:g} a second", *serving.rate_per_s)
                                       : fmt::format("{:.0f} at once", p.concurrency));
    for (const auto& [column, unit, expected] :
         {std::tuple{"tpot_ms", "ms", p.tpot_ms},
          {"ttft_ms", "ms", p.ttft_ms},
          {"output_tokens_per_s", "tokens/s", p.output_tokens_per_s}}) {
      if (const auto value = measured(table, column))
        all.push_back({column,
                       load,
                       unit,
                       serving.gpus(),
                       *value,
                       {},
                       serving.machine.device,
                       expected,
                       std::string_view(column) == "tpot_ms" ? std::optional(p.tpot_interval_ms)
                                                             : std::nullopt,
                       p.fits ? "" : "it does not fit: pass --tensor or --weights"});
    }
  });
  return all;
}

}  // namespace app

void Session::plan(const TableSource& table, const ServingRequest& request, const RowSink& sink) {
  app::Plans plans(*this);
  const auto constants = app::constants_for<system::Engines>(request.settings);
  app::tell_unused(m_options.listener, request);
  app::Record blank = app::record_of(system::ServingOption{});
  app::add_launch(blank, {});
  app::answer_rows(table, request, *this, sink, blank, [&](const ServingRequest& row) {
    const system::Serving serving = plans.one_plan(row);
    const workload::Workload& workload = plans.workload_of(row.settings);
    const system::ServingOption option{
        serving,
        predict_serving(plans.costs, workload, serving, constants.of(software_of(serving)))};
    if (const std::string& rejection = option.prediction.start.rejection; !rejection.empty())
      plans.warn_once("a server would reject a row's requests, for " + rejection);
    app::Record record = app::record_of(option);
    app::add_launch(record, system::engines::launch_of(workload, option));
    return record;
  });
}

void Session::plan(const TableSource& table, const TrainingRequest& request, const RowSink& sink) {
  app::Plans plans(*this);
  const auto constants = app::constants_for<system::Frameworks>(request.settings);
  app::tell_unused(m_options.listener, request);
  app::answer_rows(
      table, request, *this, sink, app::record_of(system::TrainingOption{}),
      [&](const TrainingRequest& row) {
        const system::Training training = plans.one_plan(row);
        return app::record_of(
            {training, system::TrainingPlan(plans.costs, plans.workload_of(row.settings), training)
                           .predict(constants.of(training.framework))});
      });
}

}  // namespace gemmcast
