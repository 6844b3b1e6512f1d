#pragma once

// The sections of a report that come from other commands' answers, or from the columns of a file.

#include <unordered_map>

#include "report/page.hpp"
#include "support.hpp"

namespace gemmcast::app {

report::Section network_section(const std::string& name,
                                const std::shared_ptr<const Device>& device,
                                const NetworkSettings& given, Session& session);
report::Section power_section(importers::ForeignFile& file, const Catalogue& catalogue,
                              importers::ImportOptions options);
report::Section soak_section(importers::ForeignFile& file);
/// Of what `plan` wrote.
report::Section saved_plans_section(importers::ForeignFile& file);
/// Of what `predict` or `tune` wrote.
report::Section predictions_section(importers::ForeignFile& file, const Session& session,
                                    const ReadOptions& options);
/// Of what any other command wrote.
report::Section saved_table_section(importers::ForeignFile& file);
/// Calls, links, devices, collectives or benchmark results.
report::Section imported_section(importers::ForeignFile& file, const Catalogue& catalogue,
                                 const importers::ImportOptions& options);

/// The same GEMMs in several files, with their spread and each file's system.
class SideBySide {
 public:
  void begin_file(const std::string& name);
  /// The table is at that row.
  void add(const TableReader& table, const Measurement& row);
  [[nodiscard]] report::Section section() const;

 private:
  struct Result {
    std::size_t file;
    double runtime_ms;
    std::optional<double> stderr_ms, runs, min_ms, max_ms;
  };

  struct Problem {
    std::string label;
    std::vector<Result> results;
  };

  std::vector<std::string> m_files;
  Table m_systems{
      "Systems",
      {"File", "Device", "Name", "Driver", "Libraries", "CPU", "Governor", "OS", "Compiler"},
      {}};
  std::vector<Problem> m_problems;
  std::unordered_map<std::uint64_t, std::size_t> m_place_of;
};

}  // namespace gemmcast::app
