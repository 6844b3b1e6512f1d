#pragma once

#include <filesystem>

#include "data/table_reader.hpp"
#include "form.hpp"

namespace gemmcast::app {

/// A table whose rows are jobs: its columns are a command's flags.
class JobRows {
 public:
  /// The table must outlive it. `config` is the model or the network that a flag gave.
  JobRows(TableReader& table, const Form& form, const TableSource& source,
          std::optional<std::string> config, const Listener& listener);

  /// Of the row that the table is at, by the flags' names. A path is made relative to the table.
  Cells settings();

 private:
  TableReader& m_table;
  std::vector<std::pair<std::size_t, const Field*>> m_fields;
  /// The setting that names the workload.
  std::string m_subject;
  std::filesystem::path m_folder;
  std::optional<std::string> m_config;
  std::function<void(const std::string&)> m_note;
  bool m_has_noted_model = false;
};

/// Whether the row's settings say the same thing as the flag in another way, and so beat it.
bool displaces(const Cells& settings, std::string_view flag);

}  // namespace gemmcast::app
