#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "forest/parallel.hpp"
#include "gemmcast/error.hpp"
#include "learn/statistics.hpp"
#include "ops/gemm/paper.hpp"
#include "records.hpp"
#include "support.hpp"

namespace gemmcast {
namespace {

/// The physical model is never a hundredfold off, unless the unit is.
void warn_of_unit(const std::vector<Measurement>& rows, const ReadOptions& options) {
  constexpr std::size_t kSample = 100;
  const Model physics;
  Predictor predictor(physics);
  std::vector<double> ratios;
  for (std::size_t at = 0; at < rows.size(); at += 1 + rows.size() / kSample)
    ratios.push_back(rows[at].runtime_ms / predictor.predict(rows[at].query).runtime_ms);
  const double ratio = learn::quantile(ratios, 0.5);
  if (ratio > 1e-2 && ratio < 1e2) return;
  const auto [unit, column] = ratio < 1     ? std::pair("seconds", "runtime_s")
                              : ratio < 3e4 ? std::pair("microseconds", "runtime_us")
                                            : std::pair("nanoseconds", "runtime_ns");
  options.warn(fmt::format(
      "{}: the times are about {:.0f} times too {} for the device. If they are in {}, name the "
      "column {}",
      *rows.front().file, std::max(ratio, 1 / ratio), ratio < 1 ? "short" : "long", unit, column));
}

/// The rows of all the tables, prepared for the preset.
std::vector<Measurement> read_rows(Session& session, const TrainRequest& request, Preset preset) {
  ReadOptions options = app::read_options(request.settings, session);
  options.keeps_incorrect = request.keeps_incorrect;
  std::vector<Measurement> rows;
  for (const TableSource& source : request.tables) {
    const auto table = app::open_table(source).as_table(
        {"m", "n", "k", "runtime_ms"}, session.catalogue(), importers::import_options_of(options));
    std::vector<Measurement> more = read_measurements(*table, session.catalogue(), options);
    if (more.empty()) options.warn(table->name() + " has no rows with a runtime");
    if (!more.empty()) warn_of_unit(more, options);
    rows.insert(rows.end(), std::make_move_iterator(more.begin()),
                std::make_move_iterator(more.end()));
  }
  if (rows.empty()) throw InputError("there are no rows to work on");
  if (preset != Preset::paper) return rows;
  const std::size_t count = rows.size();
  rows = paper_rows(std::move(rows));
  if (rows.size() < count) {
    session.options().listener.note(
        fmt::format("as in the paper, targets are clipped to their 1st and 99th percentiles, and "
                    "{} rows without x_power_after_w are dropped, which leaves {}",
                    count - rows.size(), rows.size()));
  }
  return rows;
}

TrainOptions train_options(const TrainRequest& request, const Listener& listener, bool is_long) {
  constexpr int kMostThreads = 256;
  TrainOptions options{
      .preset = request.preset,
      .seed = request.seed,
      .threads = std::min(kMostThreads, request.threads.value_or(forest::available_threads()))};
  if (is_long) options.progress = [&](std::string_view step) { listener.note(std::string(step)); };
  return options;
}

TrainResult learn_from(Session& session, const TrainRequest& request, const Model* base) {
  constexpr std::size_t kRowsWorthProgress = 5000;
  const Listener& listener = session.options().listener;
  const std::vector<Measurement> rows = read_rows(session, request, request.preset);
  const TrainOptions options = train_options(request, listener, rows.size() >= kRowsWorthProgress);
  std::set<std::string_view> devices;
  for (const Measurement& row : rows) devices.insert(row.query.device->name);
  Trained trained =
      base != nullptr ? calibrate(*base, all_of(rows), options) : train(all_of(rows), options);
  TrainResult result{std::make_shared<const Model>(std::move(trained.model)), trained.findings,
                     rows.size(), trained.rows_used, devices.size()};
  for (const Finding& finding : result.findings) listener.warn(finding.sentence);
  return result;
}

Evaluation hold_out(const Rows& rows, const EvaluateRequest& request, const Listener& listener) {
  constexpr std::size_t kLargeRows = 20000;
  const bool is_large = rows.size() > kLargeRows;
  EvaluationOptions options{.split = request.split.value_or(Split::shape),
                            .repeats = static_cast<std::size_t>(request.repeats.value_or(1)),
                            .training = train_options(request.training, listener, is_large)};
  if (request.folds) {
    options.most_folds = static_cast<std::size_t>(*request.folds);
  } else if (options.split == Split::random || (is_large && options.split != Split::device)) {
    options.most_folds = 1;
    listener.note("testing on one fifth of the rows; --folds 5 tests them all");
  }
  Evaluation evaluation = cross_validate(rows, options);
  if (evaluation.twins > 0) {
    listener.warn(
        fmt::format("{:.1f}% of the test rows have a twin (the same device, dtype and shape) in "
                    "training, so these errors are too low for new shapes: use --split shape",
                    100.0 * static_cast<double>(evaluation.twins) /
                        static_cast<double>(evaluation.outcomes.size())));
  }
  return evaluation;
}

}  // namespace

TrainResult Session::train(const TrainRequest& request) {
  return learn_from(*this, request, nullptr);
}

TrainResult Session::calibrate(const CalibrateRequest& request) {
  if (request.training.tables.empty() && model().was_refitted) return {m_model};
  return learn_from(*this, request.training, &model());
}

EvaluateResult Session::evaluate(const EvaluateRequest& request) {
  const Listener& listener = m_options.listener;
  if (request.scores_model && (request.split || request.folds || request.repeats))
    listener.warn(
        "with --model nothing is trained, so --split, --folds and --repeats have no effect");
  const Preset preset =
      request.scores_model && model().paper ? Preset::paper : request.training.preset;
  const std::vector<Measurement> held = read_rows(*this, request.training, preset);
  const Rows rows = all_of(held);
  const auto unsound = std::ranges::count_if(
      held, [](const Measurement& row) { return row.power_w && !has_sound_power(row); });
  if (unsound > 0) {
    listener.note(fmt::format(
        "{} rows have a power that is known to be unsound; only their time is scored", unsound));
  }
  if (!request.scores_model) return app::result_of(hold_out(rows, request, listener));
  listener.note(
      "scoring the model as it is on every row; rows that it was trained on will flatter it");
  std::vector<Outcome> outcomes = outcomes_of(model(), rows);
  return app::result_of({score_by_device(outcomes), std::move(outcomes), 0, model()});
}

}  // namespace gemmcast
