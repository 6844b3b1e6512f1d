#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <future>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "records.hpp"
#include "support.hpp"
#include "unused.hpp"

namespace gemmcast {
namespace {

void add_call(CallTotals& totals, const Query& query, double count, const Prediction& prediction) {
  constexpr std::size_t kListed = 5;
  const double total_ms = count * prediction.runtime_ms;
  ++totals.shapes;
  totals.calls += count;
  totals.total_ms += total_ms;
  // One model's errors go together, so the ends add.
  const Interval interval = prediction.runtime_interval_ms.value_or(
      Interval{prediction.runtime_ms, prediction.runtime_ms});
  totals.interval_ms.low += count * interval.low;
  totals.interval_ms.high += count * interval.high;
  totals.total_j = totals.total_j && prediction.energy_j
                       ? std::optional(*totals.total_j + count * *prediction.energy_j)
                       : std::nullopt;
  auto& costliest = totals.costliest;
  costliest.insert(
      std::ranges::upper_bound(costliest, total_ms, std::greater(), &CallTotals::Cost::total_ms),
      {query, count, total_ms});
  if (costliest.size() > kListed) costliest.pop_back();
}

/// Some rows of a table, and then their answers.
struct Chunk {
  std::vector<Query> queries;
  std::vector<double> counts;
  /// The input's cells, end to end.
  std::string text;
  std::vector<std::size_t> cell_ends;
  std::vector<Prediction> predictions;
  std::vector<Explanation> explanations;
};

/// Predicts a table in chunks, so that memory does not grow with its length. Other threads
/// answer chunks while this one reads and writes.
class TablePrediction {
 public:
  TablePrediction(TableReader& table, const Session& session, const ReadOptions& options,
                  bool explains, const RowSink& sink)
      : m_table(table),
        m_options(options),
        m_session(session),
        m_reader(table, session.catalogue(), options),
        m_explains(explains),
        m_sink(sink) {}

  CallTotals run() {
    m_sink.begin(choose_columns());
    // With more, the reading and writing could not keep up.
    constexpr int kThreads = 3;
    std::deque<Predictor> predictors;
    while (std::ssize(predictors) < kThreads) predictors.emplace_back(m_session.model());
    std::deque<std::future<Chunk>> answers;
    const auto write_first = [&] {
      write_chunk(answers.front().get());
      answers.pop_front();
    };
    for (std::size_t turn = 0; !m_is_read; ++turn) {
      if (answers.size() == predictors.size()) write_first();
      answers.push_back(answer(read_chunk(), predictors[turn % predictors.size()]));
    }
    while (!answers.empty()) write_first();
    if (m_warnings > kMostWarnings)
      m_options.warn(fmt::format("{} more warnings like these", m_warnings - kMostWarnings));
    m_kinds.tell_unused(m_session);
    return m_totals;
  }

 private:
  static constexpr std::size_t kMostWarnings = 10;

  /// An earlier prediction's columns give way to the new ones.
  std::vector<std::string> choose_columns() {
    std::vector<std::string> added = app::prediction_columns(m_explains);
    if (m_count_column) added.insert(added.end(), {"pred_total_ms", "pred_total_energy_j"});
    std::vector<std::string> columns;
    for (std::size_t column = 0; column < m_table.header().size(); ++column) {
      if (std::find(added.begin(), added.end(), m_table.names()[column]) != added.end()) continue;
      m_carried_columns.push_back(column);
      columns.emplace_back(trim(m_table.header()[column]));
    }
    columns.insert(columns.end(), added.begin(), added.end());
    return columns;
  }

  [[nodiscard]] double read_count() const {
    try {
      return m_table.number(m_count_column) == 0.0
                 ? 0
                 : static_cast<double>(m_table.count(m_count_column).value_or(1));
    } catch (const InputError& error) {
      m_table.fail(error.what());
    }
  }

  void check(const Query& query) {
    m_kinds.add(query);
    for (const std::string& warning : warnings_for(query)) {
      if (++m_warnings <= kMostWarnings)
        m_options.warn(fmt::format("{}:{}: {}", m_table.name(), m_table.line(), warning));
    }
  }

  Chunk read_chunk() {
    constexpr std::size_t kChunkRows = 4096, kChunkBytes = std::size_t{4} << 20U;
    Chunk chunk;
    chunk.queries.reserve(kChunkRows);
    while (chunk.queries.size() < kChunkRows && chunk.text.size() < kChunkBytes) {
      m_is_read = !m_table.next();
      if (m_is_read) break;
      check(chunk.queries.emplace_back(m_reader.read()));
      if (m_count_column) chunk.counts.push_back(read_count());
      for (const std::size_t column : m_carried_columns) {
        chunk.text += m_table.cells()[column];
        chunk.cell_ends.push_back(chunk.text.size());
      }
    }
    return chunk;
  }

  std::future<Chunk> answer(Chunk unanswered, Predictor& predictor) const {
    return std::async([&predictor, explains = m_explains, chunk = std::move(unanswered)]() mutable {
      chunk.predictions = predictor.predict(chunk.queries);
      for (std::size_t at = 0; explains && at < chunk.queries.size(); ++at)
        chunk.explanations.push_back(predictor.explain(chunk.queries[at]));
      return std::move(chunk);
    });
  }

  void write_chunk(const Chunk& chunk) {
    Row row;
    auto cell_end = chunk.cell_ends.begin();
    std::size_t cell_start = 0;
    for (std::size_t index = 0; index < chunk.queries.size(); ++index) {
      row.clear();
      while (row.size() < m_carried_columns.size()) {
        row.emplace_back(
            Verbatim{std::string_view(chunk.text).substr(cell_start, *cell_end - cell_start)});
        cell_start = *cell_end++;
      }
      const Query& query = chunk.queries[index];
      const Prediction& prediction = chunk.predictions[index];
      app::append_prediction(row, prediction);
      if (m_explains) app::append_working(row, {query, chunk.explanations[index]});
      if (m_count_column) {
        const double count = chunk.counts[index];
        row.emplace_back(count * prediction.runtime_ms);
        row.push_back(prediction.energy_j ? Cell{count * *prediction.energy_j} : Cell{});
        add_call(m_totals, query, count, prediction);
      }
      m_sink.take(row);
    }
  }

  TableReader& m_table;
  const ReadOptions& m_options;
  const Session& m_session;
  app::KernelKinds m_kinds;
  std::optional<std::size_t> m_count_column = m_table.column("count");
  CallTotals m_totals;
  QueryReader m_reader;
  bool m_is_read = false;
  bool m_explains;
  const RowSink& m_sink;
  std::vector<std::size_t> m_carried_columns;
  std::size_t m_warnings = 0;
};

}  // namespace

std::vector<Predicted> Session::predict(const PredictRequest& request) {
  const ReadOptions options = app::read_options(request.settings, *this);
  std::vector<Query> queries;
  for (const Subject& subject : request.subjects)
    queries.push_back(app::query_for(app::shape_of(subject), options));
  if (const auto operation = options.operations.read(nullptr, options.defaults)) {
    if (!queries.empty()) throw InputError("only a GEMM has a shape: leave it out, or --op");
    queries.emplace_back(options.defaults).operation = operation;
  }
  if (queries.empty())
    throw InputError("give either shapes, such as 4096x11008x4096, or --op, or --input FILE");
  Predictor predictor(model());
  std::vector<Predicted> answers;
  app::KernelKinds kinds;
  for (const Query& query : queries) {
    kinds.add(query);
    for (const std::string& warning : warnings_for(query)) m_options.listener.warn(warning);
    answers.push_back({query, predictor.explain(query)});
  }
  kinds.tell_unused(*this);
  return answers;
}

CallTotals Session::predict(const TableSource& source, const PredictRequest& request,
                            const RowSink& sink) {
  const ReadOptions options = app::read_options(request.settings, *this);
  const auto table = app::open_table(source).as_table({"m", "n", "k"}, m_catalogue,
                                                      importers::import_options_of(options));
  return TablePrediction(*table, *this, options, request.explains, sink).run();
}

}  // namespace gemmcast
