#include "device_variants.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/text.hpp"
#include "device_facts.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

/// 0 for a board that cannot be partitioned.
int compute_slices_of(const Device& board) {
  const Architecture& chip = board.architecture;
  if (chip.sm_version == 120) return has_peer_access(board) ? 4 : 0;
  if (chip.sm_version < 80 || chip.l2_partitions < 2) return 0;
  // The A30 is half an A100.
  return board.sm_count < 64 ? 4 : 7;
}

}  // namespace

std::optional<MigName> parse_mig_name(std::string_view name) {
  const std::string lowered = to_lower(trim(name));
  const std::size_t mark = lowered.rfind("g.");
  const std::size_t unit = lowered.find("gb", mark);
  if (unit == lowered.npos || mark < 2) return std::nullopt;
  const auto slices = parse_number(lowered.substr(mark - 1, 1));
  const auto memory_gb = parse_number(lowered.substr(mark + 2, unit - mark - 2));
  if (!slices || !memory_gb) return std::nullopt;
  return MigName{lowered.substr(0, std::min(lowered.rfind("mig", mark), mark - 1)),
                 static_cast<int>(*slices), *memory_gb};
}

DeviceFields mig_slice_of(const Device& board, const MigName& slice) {
  const int whole = compute_slices_of(board);
  if (whole == 0) throw InputError(fmt::format("{} cannot be cut into MIG slices", board.name));
  // Memory comes in eighths or quarters, each with its share of L2 and of the bandwidth.
  const double memory_parts = whole == 7 ? 8 : 4;
  const double memory_share =
      std::round(memory_parts * slice.memory_gb / board.memory_gb) / memory_parts;
  if (slice.compute_slices < 1 || slice.compute_slices > whole || !(memory_share > 0) ||
      memory_share > 1) {
    throw InputError(fmt::format("{} has no MIG slice {}g.{:g}gb: it has {} slices and {:g} GB",
                                 board.name, slice.compute_slices, slice.memory_gb, whole,
                                 board.memory_gb));
  }
  // SMs come in pairs.
  const int sm_count = slice.compute_slices * std::max(2, board.sm_count / whole / 2 * 2);
  const double sm_share = 1.0 * sm_count / board.sm_count;
  DeviceFields fields{
      {"device",
       fmt::format("{}-mig-{}g.{:g}gb", board.name, slice.compute_slices, slice.memory_gb)},
      {"compute_capability", board.architecture.compute_capability},
      {"peer_access", "no"},
      {"source_grade", "derived"},
      {"notes",
       fmt::format("a share of the {}; its power is that share of the board's", board.name)}};
  const auto set = [&](const std::string& column, double value) {
    fields[column] = fmt::format("{:.5g}", value);
  };
  set("sm_count", sm_count);
  set("boost_mhz", board.boost_mhz);
  set("smem_per_sm_kib", board.smem_per_sm_kib);
  set("memory_gb", memory_share * board.memory_gb);
  set("memory_gb_s", memory_share * board.memory_gb_s);
  set("l2_mib", memory_share * board.l2_mib);
  set("tdp_w", std::max(sm_share, memory_share) * board.tdp_w);
  set("idle_w", sm_share * board.idle_w);
  for (const auto& [column, text] : board.fields) {
    if (!column.ends_with("_tflops") && !column.ends_with("_tops")) continue;
    fields[column] = text;
    if (const std::optional<double> peak = parse_number(text)) set(column, *peak * sm_share);
  }
  return fields;
}

std::optional<DeviceFields> with_named_memory(const Device& board, std::string_view driver_name) {
  for (const double memory_gb : {board.memory_gb / 2, board.memory_gb * 2}) {
    const std::string size = fmt::format("{:g}", memory_gb);
    const std::string name = to_lower(driver_name);
    if (!name.ends_with("-" + size + "gb") && !name.ends_with(" " + size + "gb")) continue;
    DeviceFields fields = board.fields;
    fields["memory_gb"] = size;
    fields.erase("usable_gib");
    return fields;
  }
  return std::nullopt;
}

}  // namespace gemmcast
