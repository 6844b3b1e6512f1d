#pragma once

// Results as rows of named columns: what CSV, JSON and Python all show.

#include <span>

#include "data/table_writer.hpp"
#include "gemmcast/session.hpp"
#include "learn/evaluation.hpp"

namespace gemmcast::app {

struct Record {
  std::vector<std::pair<std::string, Cell>> cells{};
  /// Nested in JSON.
  std::vector<Table> details{};

  Record& add(std::string name, Cell cell);
  /// Empty where the record has no such column.
  [[nodiscard]] Cell cell(std::string_view name) const;
  [[nodiscard]] std::string text(std::string_view name) const;
  [[nodiscard]] std::optional<double> number(std::string_view name) const;
};
using Records = std::vector<Record>;

/// Columns in order of first appearance.
Table table_of(std::string name, std::span<const Record> records);
Records records_of(const Table& table);

/// A column to show a person, under a heading of its own.
struct Shown {
  std::string_view column;
  std::string_view heading;
};
/// Those of the columns that hold anything.
Table shown_table(std::span<const Record> records, const std::vector<Shown>& columns,
                  std::string name = "");

/// `columns` are the header, should there be no records.
std::string render(Format format, std::span<const Record> records,
                   const std::vector<std::string>& columns = {});

/// The measurement file's columns, so that the output can be fed to `predict` or `measure`.
void add_query(Record& record, const Query& query, std::string_view kernel_label);
/// The columns that follow a query's. With `explains`, the working follows them.
std::vector<std::string> prediction_columns(bool explains);
void append_prediction(Row& row, const Prediction& prediction);
void append_working(Row& row, const Predicted& predicted);
void add_prediction(Record& record, const Prediction& prediction);
double waves_of(const Query& query, const physics::Schedule& schedule);

Records records_of(const PredictRequest& request, const std::vector<Predicted>& answers);
Records records_of(const std::vector<DeviceInfo>& devices);
Records records_of(const TrainResult& result, const std::string& path);
EvaluateResult result_of(const Evaluation& evaluation);
/// The scores, the worst rows, and the features' importance.
std::array<Table, 3> tables_of(const EvaluateResult& result);
Records records_of(const TuneRequest& request, const TuneResult& result);
Records records_of(const NetworkRequest& request, const NetworkResult& result);
Record record_of(const workload::Workload& workload, const NetworkRun& answer);
Records layer_records(const NetworkRun& answer, std::size_t most);
/// Of the first few GPUs.
Records link_records(const NetworkJob& job);
Records records_of(const CompareResult& result);
Records records_of(const TraceRequest& request, const std::vector<TraceResult>& results);
Records records_of(const ServingRequest& request, const ServingResult& result);
Records records_of(const TrainingRequest& request, const TrainingResult& result);

}  // namespace gemmcast::app
