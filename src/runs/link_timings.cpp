#include "link_timings.hpp"

#include "gemmcast/error.hpp"
#include "learn/training.hpp"

namespace gemmcast {

void LinkTimings::read(TableReader& table) {
  if (!table.column("bytes") || !table.column("runtime_ms") || !table.column("gpus"))
    throw InputError("it holds neither links between GPUs nor timings of an all-reduce");
  const std::size_t earlier = m_timings.size();
  while (table.next()) {
    const auto kind = ops::collective::find_kind(table.column("op") ? table.text(table.column("op"))
                                                                    : "all_reduce");
    const auto gpus = table.count(table.column("gpus"));
    const auto bytes = table.number(table.column("bytes"));
    const auto time_ms = table.positive(table.column("runtime_ms"));
    if (kind && gpus > 1 && bytes > 0.0 && time_ms)
      m_timings.push_back({{*kind, *bytes, *gpus}, table.count(table.column("nodes")), *time_ms});
  }
  if (m_timings.size() == earlier)
    throw InputError("it holds no timing of an all-reduce on two or more GPUs");
}

std::shared_ptr<const Model> LinkTimings::calibrated(const Model& base,
                                                     const std::shared_ptr<const Device>& device,
                                                     const Fabric& fabric) const {
  std::vector<Measurement> rows;
  for (auto [shape, nodes, time_ms] : m_timings) {
    // A run that did not fill its nodes has its GPUs that much farther apart.
    if (nodes > 1)
      shape.stride = std::max<std::int64_t>(1, fabric.gpus_per_host() * *nodes / shape.gpus);
    Measurement& row = rows.emplace_back();
    row.query = {.device = device};
    row.query.operation = ops::collective::operation(shape, fabric);
    row.runtime_ms = time_ms;
  }
  return std::make_shared<const Model>(
      calibrate(base, all_of(rows), {.calibrate_intervals = false}).model);
}

}  // namespace gemmcast
