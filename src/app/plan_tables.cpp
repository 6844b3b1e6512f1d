// Tables of plans: to be answered, or compared with.

#include <fmt/format.h>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "job_rows.hpp"
#include "plans.hpp"
#include "serving/serving.hpp"
#include "support.hpp"
#include "training/training.hpp"
#include "unused.hpp"

namespace gemmcast {
namespace app {
namespace {

/// Each row as a request.
template <typename Asked>
class PlanRows {
 public:
  PlanRows(const TableSource& source, const Asked& request, const Session& session)
      : table(open_plans(source, session)),
        m_form(std::is_same_v<Asked, ServingRequest> ? "plan serving" : "plan training"),
        m_base(request),
        m_rows(*table, m_form, source, request.settings.config, session.options().listener) {}

  /// Of the row that the table is at. Throws InputError.
  const Asked& read() {
    Asked& request = std::get<Asked>(m_form.request) = m_base;
    const Cells settings = m_rows.settings();
    if constexpr (std::is_same_v<Asked, ServingRequest>) {
      if (displaces(settings, "concurrency")) request.serving.concurrency.reset();
      if (displaces(settings, "gpus")) request.goal.layout.gpus.reset();
    }
    for (const auto& [name, text] : settings) m_form.find(name)->set({text});
    return request;
  }

  std::unique_ptr<TableReader> table;

 private:
  Form m_form;
  Asked m_base;
  JobRows m_rows;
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

void add_expectations(const ServingRequest& row, const TableReader& table, Jobs& jobs,
                      std::vector<Expectation>& all) {
  if (!row.settings.config) throw InputError("it does not name its model: pass --config");
  const Serving serving = jobs.one_job(row);
  const ServingPrediction p =
      Server(jobs.costs(), jobs.workload_of(row.settings), serving).predict();
  const std::string load = fmt::format(
      "{:.0f} in, {:.0f} out, {}", serving.input_tokens, serving.output_tokens,
      serving.rate_per_s ? fmt::format("{:g} a second", *serving.rate_per_s)
                         : fmt::format("{:.0f} at once", serving.concurrency.value_or(
                                                             real(serving.requests.value_or(1)))));
  for (const auto& [column, unit, expected] :
       {std::tuple{"tpot_ms", "ms", p.tpot.mean_ms},
        {"ttft_ms", "ms", p.ttft.mean_ms},
        {"output_tokens_per_s", "tokens/s", p.output_tokens_per_s},
        {"cache_tokens", "tokens", p.start.cache_tokens}}) {
    if (const auto value = table.positive(table.column(column)))
      all.push_back(
          {column,
           std::string_view(column) == "cache_tokens" ? "at its start" : load,
           unit,
           serving.layout.gpus,
           *value,
           {},
           serving.cluster.device,
           expected,
           std::string_view(column) == "tpot_ms" ? std::optional(p.tpot_interval_ms) : std::nullopt,
           p.fits ? "" : "it does not fit: pass --tensor or --weights"});
  }
}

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

std::vector<Expectation> serving_expectations(const std::string& path,
                                              const CompareRequest& request, Session& session) {
  constexpr std::size_t kMostFigures = 60'000;
  const NetworkSettings& given = request.settings;
  ServingRequest base{{request.config, request.devices, given.weights, given.cluster},
                      {{.engine = given.engine, .kv_dtype = given.kv_dtype}},
                      {{.tensor = given.tensor, .pipeline = given.pipeline}}};
  if (!given.gpus.empty() && !given.tensor)
    base.goal.layout.tensor =
        std::max<std::int64_t>(1, given.gpus.front() / given.pipeline.value_or(1));
  Jobs jobs(session);
  std::vector<Expectation> all;
  for (PlanRows rows({path}, base, session); rows.table->next();) {
    try {
      if (all.size() > kMostFigures)
        throw InputError(fmt::format("there may be up to {} measured figures", kMostFigures));
      add_expectations(rows.read(), *rows.table, jobs, all);
    } catch (const InputError& error) {
      rows.table->fail(error.what());
    }
  }
  return all;
}

}  // namespace app

void Session::plan(const TableSource& table, const ServingRequest& request, const RowSink& sink) {
  app::Jobs jobs(*this);
  app::tell_unused(m_options.listener, request);
  app::Record blank = app::record_of(ServingOption{});
  app::add_launch(blank, {});
  app::answer_rows(table, request, *this, sink, blank, [&](const ServingRequest& row) {
    const Serving serving = jobs.one_job(row);
    const workload::Workload& workload = jobs.workload_of(row.settings);
    const ServingOption option = predict_serving(jobs.costs(), workload, serving, row.goal.targets);
    jobs.check_model(workload, serving, {Phase::decode});
    if (const std::string& rejection = option.prediction.start.rejection; !rejection.empty())
      jobs.warn_once("a server would reject a row's requests, for " + rejection);
    app::Record record = app::record_of(option);
    app::add_launch(record, engines::launch_of(workload, option));
    return record;
  });
}

void Session::plan(const TableSource& table, const TrainingRequest& request, const RowSink& sink) {
  app::Jobs jobs(*this);
  app::tell_unused(m_options.listener, request);
  app::answer_rows(
      table, request, *this, sink, app::record_of(TrainingOption{}),
      [&](const TrainingRequest& row) {
        const Training training = jobs.one_job(row);
        const workload::Workload& workload = jobs.workload_of(row.settings);
        jobs.check_model(workload, training, {Phase::whole});
        return app::record_of({training, predict_training(jobs.costs(), workload, training)});
      });
}

}  // namespace gemmcast
