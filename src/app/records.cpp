#include "records.hpp"

#include <algorithm>

namespace gemmcast::app {

Record& Record::add(std::string name, Cell cell) {
  cells.emplace_back(std::move(name), std::move(cell));
  return *this;
}

Cell Record::cell(std::string_view name) const {
  const auto found = std::find_if(cells.begin(), cells.end(),
                                  [&](const auto& entry) { return entry.first == name; });
  return found == cells.end() ? Cell{} : found->second;
}

std::string Record::text(std::string_view name) const {
  const Cell found = cell(name);
  const auto* words = std::get_if<std::string>(&found);
  return words == nullptr ? "" : *words;
}

std::optional<double> Record::number(std::string_view name) const {
  const Cell found = cell(name);
  if (const auto* count = std::get_if<std::int64_t>(&found)) return static_cast<double>(*count);
  const auto* value = std::get_if<double>(&found);
  return value == nullptr ? std::nullopt : std::optional(*value);
}

Table table_of(std::string name, std::span<const Record> records) {
  Table table{std::move(name), {}, {}};
  for (const Record& record : records) {
    Row& row = table.rows.emplace_back(table.columns.size());
    for (const auto& [column, cell] : record.cells) {
      const auto at = static_cast<std::size_t>(
          std::find(table.columns.begin(), table.columns.end(), column) - table.columns.begin());
      if (at == table.columns.size()) table.columns.push_back(column);
      row.resize(table.columns.size());
      row[at] = cell;
    }
  }
  for (Row& row : table.rows) row.resize(table.columns.size());
  return table;
}

Records records_of(const Table& table) {
  Records records;
  for (const Row& row : table.rows) {
    Record& record = records.emplace_back();
    for (std::size_t at = 0; at < row.size(); ++at) record.add(table.columns[at], row[at]);
  }
  return records;
}

Table shown_table(std::span<const Record> records, const std::vector<Shown>& columns,
                  std::string name) {
  Table table{std::move(name), {}, std::vector<Row>(records.size())};
  for (const Shown& shown : columns) {
    if (std::ranges::all_of(
            records, [&](const Record& record) { return record.cell(shown.column).index() == 0; }))
      continue;
    table.columns.emplace_back(shown.heading);
    for (std::size_t at = 0; at < records.size(); ++at)
      table.rows[at].push_back(records[at].cell(shown.column));
  }
  return table;
}

std::string render(Format format, std::span<const Record> records,
                   const std::vector<std::string>& columns) {
  const Table table = table_of("", records);
  TableWriter writer(nullptr, format, records.empty() ? columns : table.columns);
  for (std::size_t at = 0; at < records.size(); ++at)
    writer.write(table.rows[at], records[at].details);
  writer.finish();
  return writer.text();
}

}  // namespace gemmcast::app
