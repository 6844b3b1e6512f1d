// A fabric from `nvidia-smi topo -m` or `p2pBandwidthLatencyTest`.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/table_reader.hpp"
#include "fabric.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

std::size_t gpu_in(const TableReader& table, std::string_view column) {
  const double number = table.number(table.column(column)).value_or(-1);
  if (number < 0 || number >= Fabric::kMostGpusPerNode)
    throw InputError(fmt::format("{} must be from 0 to 255", column));
  return static_cast<std::size_t>(number);
}

/// A measured rate is not replaced by a nominal one.
void refine(Fabric::Pair& pair, const TableReader& table) {
  const bool is_measured = table.text(table.column("basis")) != "nominal";
  if (const std::string_view type = table.text(table.column("link")); !type.empty())
    pair.type = type;
  const std::optional<double> gb_s = table.positive(table.column("bandwidth_gb_s"));
  if (gb_s && (is_measured || !pair.is_measured)) {
    pair.link = {*gb_s, table.number(table.column("latency_us"))
                            .value_or(pair.link.latency_us > 0 ? pair.link.latency_us : 2)};
    pair.is_measured = is_measured;
  }
  pair.is_nvlink = pair.type.empty() ? pair.link.gb_s > 70 : pair.type.starts_with("NV");
}

}  // namespace

void Fabric::import_links(TableReader& table, const Device& device) {
  while (table.next()) {
    const std::size_t from = gpu_in(table, "gpu_from"), to = gpu_in(table, "gpu_to");
    m_imported.resize(std::max({from + 1, to + 1, m_imported.size()}));
    for (auto& row : m_imported) row.resize(m_imported.size());
    Pair& pair = m_imported[from][to];
    refine(pair, table);
    pair.is_staged = !pair.is_nvlink && m_far.is_staged;
  }
  const std::size_t gpus = m_imported.size();
  if (gpus < 2) throw InputError("it holds no link between two GPUs");
  for (std::size_t from = 0; from < gpus; ++from) {
    for (std::size_t to = 0; to < gpus; ++to) {
      if (m_imported[from][to].link.gb_s == 0) m_imported[from][to] = m_imported[to][from];
      if (from != to && m_imported[from][to].link.gb_s == 0)
        throw InputError(fmt::format("it gives no rate between GPUs {} and {}", from, to));
    }
  }
  m_imported_rings.clear();
  for (std::size_t count = 1; count <= gpus; ++count)
    m_imported_rings.push_back(slowest_in_best_ring(std::max<std::size_t>(count, 2)));
  // What was learnt of the preset that is most like it then applies.
  m_usual_name = Fabric(m_imported_rings[0].is_nvlink ? "nvlink" : "pcie", device).m_usual_name;
  m_gpus_per_node = std::ssize(m_imported);
  m_is_rack = false;
}

Fabric::Pair Fabric::slowest_in_best_ring(std::size_t gpus) const {
  constexpr std::size_t kMostOrdered = 8;
  std::vector<std::size_t> ring(gpus);
  std::iota(ring.begin(), ring.end(), 0);
  const Pair* best = nullptr;
  do {
    const Pair* slowest = &m_imported[ring.back()][ring.front()];
    for (std::size_t at = 1; at < gpus; ++at) {
      if (m_imported[ring[at - 1]][ring[at]].link.gb_s < slowest->link.gb_s)
        slowest = &m_imported[ring[at - 1]][ring[at]];
    }
    if (best == nullptr || slowest->link.gb_s > best->link.gb_s) best = slowest;
  } while (gpus <= kMostOrdered && std::next_permutation(ring.begin() + 1, ring.end()));

  // Behind a switch, a pair has all of a GPU's links. In a mesh, several rings divide them.
  Pair pace = *best;
  double own_gb_s = 0;
  bool is_mesh = false;
  for (std::size_t to = 1; to < gpus && pace.is_nvlink; ++to) {
    own_gb_s += m_imported[0][to].is_nvlink ? m_imported[0][to].link.gb_s : 0;
    is_mesh = is_mesh || std::abs(m_imported[0][to].link.gb_s / pace.link.gb_s - 1) > 0.3;
  }
  if (is_mesh) pace.link.gb_s = own_gb_s;
  // The model takes a link's nominal rate, of which a copy reaches about nine tenths.
  if (pace.is_measured && pace.is_nvlink) pace.link.gb_s /= 0.9;
  return pace;
}

}  // namespace gemmcast
