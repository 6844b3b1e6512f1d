#include "bench.hpp"

#include <fmt/format.h>

#include "ops/registry.hpp"

namespace gemmcast::accuracy {

Rows Bench::read(const std::string& name) {
  auto rows = rows_of(fmt::format("gemm/{}.csv.gz", name));
  // The public files have no x_flags, so what their authors say of their methods is added here.
  for (Measurement& row : rows) {
    row.has_lagging_power = name.starts_with("aiconfigurator");
    row.is_graph_replay = name.starts_with("aiconfigurator");
    row.has_flushed_events = name.starts_with("autoheuristic");
    row.has_first_launch = name == "gpperf-tiled";
  }
  return keep(std::move(rows));
}

std::vector<Measurement> Bench::rows_of(const std::string& path) const {
  return read_measurements(fmt::format("{}/{}", m_folder, path), m_catalogue,
                           {.operations = ops::operation_reader({})});
}

Rows Bench::read_operations(const std::string& name) {
  auto rows = rows_of(fmt::format("operations/{}.csv.gz", name));
  for (Measurement& row : rows) row.has_lagging_power = row.power_w.has_value();
  return keep(std::move(rows));
}

}  // namespace gemmcast::accuracy
