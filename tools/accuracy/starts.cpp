#include "starts.hpp"

#include <fmt/format.h>

#include <numeric>

#include "learn/statistics.hpp"

namespace gemmcast::accuracy {
namespace {

struct LoggedStart {
  std::string source;
  bool has_version, started, is_foretold;
  std::optional<double> cache_error;
};

std::vector<LoggedStart> answered_starts(const std::string& path) {
  std::string text;
  Session().plan({path}, ServingRequest{},
                 {.begin =
                      [&](const auto& names) {
                        text = csv_line({names.begin(), names.end()});
                      },
                  .take = [&](const Row& row) { text += csv_line(row); }});
  TableReader table(std::make_unique<TextSource>(path, text), {"starts"},
                    TableReader::Names::as_written);
  const auto cell = [&](std::string_view name) { return table.text(table.column(name)); };
  const auto number = [&](std::string_view name) { return table.number(table.column(name)); };
  std::vector<LoggedStart> starts;
  while (table.next()) {
    const bool started = cell("starts") == "1";
    const std::optional<double> logged = number("cache_tokens");
    starts.push_back(
        {std::string(cell("source")), !cell("engine_version").empty(), started,
         cell("pred_fits") == (started ? "true" : "false"),
         logged ? std::optional(std::abs(number("pred_cache_tokens").value() / *logged - 1))
                : std::nullopt});
  }
  return starts;
}

double mean_of(std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}
double median_of(std::vector<double>& values) { return learn::quantile(values, 0.5); }

using BySource = std::map<std::string, std::vector<double>>;

/// The statistic of the sources' own.
double each_once_pct(BySource& values, double (*statistic)(std::vector<double>&)) {
  std::vector<double> own;
  for (auto& [source, found] : values) own.push_back(statistic(found));
  return 100 * statistic(own);
}

std::string line_of_starts(std::string_view test, const std::vector<LoggedStart>& starts,
                           std::optional<bool> has_version) {
  BySource errors, all, failed;
  int rows = 0;
  for (const LoggedStart& start : starts) {
    if (has_version.value_or(start.has_version) != start.has_version) continue;
    ++rows;
    if (start.cache_error) errors[start.source].push_back(*start.cache_error);
    all[start.source].push_back(start.is_foretold ? 1 : 0);
    if (!start.started) failed[start.source].push_back(start.is_foretold ? 1 : 0);
  }
  return fmt::format("| {} | {} | {} | {:.1f}% | {:.1f}% | {:.1f}% |\n", test, rows, all.size(),
                     each_once_pct(errors, median_of), each_once_pct(all, mean_of),
                     each_once_pct(failed, mean_of));
}

}  // namespace

std::string test_starts(Bench& bench) {
  const std::vector<LoggedStart> starts = answered_starts(bench.folder() + "/field/cache.csv");
  return "| Test | Starts | Sources | Tokens of cache, median error | Foretold | Failed starts "
         "foretold |\n|---|--:|--:|--:|--:|--:|\n" +
         line_of_starts("Logged starts", starts, std::nullopt) +
         line_of_starts("… that name the engine's version", starts, true) +
         line_of_starts("… that do not", starts, false);
}

}  // namespace gemmcast::accuracy
