// nvidia-smi topo -m, and the CUDA sample p2pBandwidthLatencyTest. Both become one row for each
// ordered pair of GPUs.

#include <fmt/format.h>

#include <algorithm>

#include "cluster/links.hpp"
#include "reading.hpp"

namespace gemmcast::importers {
namespace {

const std::string kLinkColumns =
    "gpu_from gpu_to link bandwidth_gb_s latency_us basis peer_access bidirectional_gb_s name";
constexpr std::size_t kMostLinkedGpus = 256;

bool is_gpu_label(std::string_view word) {
  return word.starts_with("gpu") && whole_number(word.substr(3));
}

bool is_matrix_header(std::string_view line) {
  if (!line.starts_with("gpu0")) return false;
  const std::vector<std::string_view> words = words_of(line);
  return words.size() > 1 && words[0] == "gpu0" &&
         (words[1] == "gpu1" || words[1] == "cpu" || words[1].starts_with("nic") ||
          words[1].starts_with("mlx"));
}

void read_smi_topology(Reading& reading) {
  std::size_t gpus = 0;
  std::size_t rows = 0;
  while ((gpus == 0 || rows < gpus) && reading.next_line()) {
    const std::string line = to_lower(reading.line());
    const std::vector<std::string_view> words = words_of(line);
    if (is_matrix_header(line))
      gpus =
          static_cast<std::size_t>(std::ranges::find_if_not(words, is_gpu_label) - words.begin());
    if (gpus > kMostLinkedGpus) throw InputError("there are over 256 GPUs");
    if (gpus == 0 || is_matrix_header(line) || words.empty() ||
        words[0] != fmt::format("gpu{}", rows))
      continue;
    if (words.size() <= gpus)
      throw InputError(fmt::format("the row of GPU{} has fewer than {} links", rows, gpus));
    for (std::size_t to = 0; to < gpus; ++to) {
      const std::string_view type = words[to + 1];
      if (to == rows) continue;
      if (type == "ok" || type.ends_with("ns"))
        throw InputError(
            "this is the P2P status matrix of nvidia-smi topo -p2p, which gives no link types: run "
            "nvidia-smi topo -m");
      const std::optional<Link> link = nominal_link(type, reading.options.device.get());
      if (!link) throw InputError("unknown link type " + quote(type));
      const std::string_view as_written =
          reading.line().substr(static_cast<std::size_t>(type.data() - line.data()), type.size());
      reading.set("gpu_from", cell_of(rows))
          .set("gpu_to", cell_of(to))
          .set_text("link", as_written)
          .set("bandwidth_gb_s", link->gb_s);
      reading.set("latency_us", link->latency_us).set_text("basis", "nominal").emit();
    }
    ++rows;
  }
  if (rows < gpus)
    throw InputError(fmt::format("the matrix ends after {} of its {} GPUs", rows, gpus));
  if (gpus == 1) reading.note("one GPU has no links");
  if (gpus > 1 && !reading.options.device)
    reading.note(
        "it does not name its GPUs, so rates are those of NVLink 3 and PCIe 4: pass --device for "
        "others");
}

using PairValues = std::map<std::pair<std::int64_t, std::int64_t>, double>;

/// Which matrix a title starts: its kind, then whether peer access was asked for. Empty for another
/// line.
std::string matrix_of(std::string_view line) {
  if (!has(line, "matrix") || !has(line, "p2p")) return "";
  const char* kind = has(line, "connectivity")    ? "access"
                     : has(line, "latency")       ? "latency"
                     : has(line, "bidirectional") ? "both"
                                                  : "one";
  return fmt::format("{}{}", kind, has(line, "disabled") ? " off" : "");
}

void read_p2p_test(Reading& reading) {
  std::map<std::string, PairValues> matrices;
  std::map<std::int64_t, std::string> names;
  std::string matrix;
  std::size_t gpus = 0;
  while (reading.next_line()) {
    const std::string line = to_lower(reading.line());
    const std::vector<std::string_view> words = words_of(line);
    if (words.empty()) continue;
    const std::optional<std::int64_t> from = whole_number(words[0]);
    if (!matrix_of(line).empty()) {
      matrix = matrix_of(line);
      gpus = 0;
    } else if (words[0] == "device:" && names.size() < kMostLinkedGpus) {
      names.emplace(whole_number(until(after(line, ":"), ",")).value_or(0),
                    until(after(reading.line(), ","), ","));
    } else if (!from) {
      // The CPU's half of a latency matrix is the time to issue a copy, not the link's.
      gpus = words[0] == "d\\d" || words[0] == "gpu" ? words.size() - 1 : 0;
      if (gpus > kMostLinkedGpus) throw InputError("there are over 256 GPUs");
    } else if (!matrix.empty() && static_cast<std::size_t>(*from) < gpus) {
      if (words.size() != gpus + 1)
        throw InputError(
            fmt::format("the row has {} values under {} GPUs", words.size() - 1, gpus));
      for (std::size_t to = 0; to < gpus; ++to) {
        const std::optional<double> value = loose_number(words[to + 1]);
        if (!value || *value < 0)
          throw InputError(quote(words[to + 1]) + " is not a rate or a time");
        // The diagonal is a copy within one GPU.
        if (static_cast<std::int64_t>(to) != *from) matrices[matrix][{*from, to}] = *value;
      }
    }
  }
  PairValues pairs;
  for (const auto& [kind, values] : matrices) pairs.insert(values.begin(), values.end());
  if (pairs.empty()) reading.note("it holds no link between two GPUs");
  for (const auto& entry : pairs) {
    const auto value_of = [&](const std::string& kind) -> std::optional<double> {
      for (const std::string& name : {kind, kind + " off"}) {
        if (const auto found = matrices[name].find(entry.first); found != matrices[name].end())
          return found->second;
      }
      return std::nullopt;
    };
    reading.set("gpu_from", entry.first.first)
        .set("gpu_to", entry.first.second)
        .set("bandwidth_gb_s", cell_of(value_of("one")));
    reading.set("latency_us", cell_of(value_of("latency")))
        .set("bidirectional_gb_s", cell_of(value_of("both")))
        .set_text("basis", "measured");
    if (value_of("access"))
      reading.set("peer_access", std::int64_t{value_of("access") > 0.0 ? 1 : 0});
    reading.set_text("name", names[entry.first.first]).emit();
  }
}

}  // namespace

FileFormat smi_topology_format() {
  return {"nvidia-smi-topo", Kind::links, kLinkColumns, is_matrix_header, read_smi_topology};
}

FileFormat p2p_test_format() {
  return {"p2p-bandwidth", Kind::links, kLinkColumns,
          [](std::string_view line) {
            return line.starts_with("[p2p (peer-to-peer)") ||
                   (has(line, "p2p=") && has(line, "matrix"));
          },
          read_p2p_test};
}

}  // namespace gemmcast::importers
