#include "bench.hpp"

#include <fmt/format.h>

#include "ops/registry.hpp"

namespace gemmcast::accuracy {

Rows Bench::read(const std::string& name) {
  auto rows = read_measurements(fmt::format("{}/gemm/{}.csv.gz", m_folder, name), m_catalogue);
  // The public files have no x_flags, so what their authors say of their methods is added here.
  for (Measurement& row : rows) {
    row.has_lagging_power = name.starts_with("aiconfigurator");
    row.is_graph_replay = name.starts_with("aiconfigurator");
    row.has_flushed_events = name.starts_with("autoheuristic");
    row.has_first_launch = name == "gpperf-tiled";
  }
  return keep(std::move(rows));
}

Rows Bench::read_file(const std::string& path) {
  return keep(read_measurements(fmt::format("{}/{}", m_folder, path), m_catalogue));
}

Rows Bench::read_collectives() {
  return keep(read_measurements(m_folder + "/system/collectives.csv", m_catalogue,
                                {.operations = ops::operation_reader({})}));
}

}  // namespace gemmcast::accuracy
