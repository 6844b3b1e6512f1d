// nccl-tests, whose columns have changed over the years and so are read by name.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "reading.hpp"

namespace gemmcast::importers {
namespace {

bool is_nccl_header(std::string_view line) {
  return has(line, "# ") && has(line, " size ") && has(line, "algbw") && has(line, "busbw");
}

class NcclReader {
 public:
  explicit NcclReader(Reading& reading) : m_reading(reading) {}

  void read() {
    while (m_reading.next_line()) {
      std::string_view whole = m_reading.line();
      // mpirun and srun can put a rank before each line.
      if (has(whole, "<stdout>:")) whole = trim(after(whole, "<stdout>:"));
      if (has(until(whole, " "), ":") && whole_number(until(whole, ":")))
        whole = trim(after(whole, ":"));
      const std::string line = to_lower(whole);
      const std::vector<std::string_view> words = words_of(line);
      if (!m_run.sizes.empty() &&
          (has(line, "# nthread") || has(line, "test starting") || is_nccl_header(line)))
        emit_run();
      if (has(line, "_perf") && !has(line, "concluded")) read_operation(line);
      if (is_nccl_header(line)) {
        m_names.assign(words.begin() + 1, words.end());
      } else if (line.starts_with('#') && has(line, " rank ") && has(line, " on ")) {
        read_rank(line);
        m_run.device = trim(after(whole, "] "));
      } else if (has(line, "avg bus bandwidth")) {
        m_run.average_gb_s = parse_number(after(line, ":"));
        emit_run();
      } else if (!m_names.empty() && words.size() > 3 && whole_number(words[0]) &&
                 whole_number(words[1])) {
        read_size(words);
      }
    }
    emit_run();
    if (m_reading.rows() == 0) m_reading.note("it holds no timing");
  }

 private:
  struct Size {
    std::int64_t bytes;
    std::string type;
    double time_us;
    std::optional<double> in_place_us, algorithm_gb_s, bus_gb_s;
    bool is_wrong;
  };

  struct Run {
    std::string operation, device;
    /// The ranks and hosts are those of the first rank's group.
    std::optional<std::string> group;
    std::int64_t ranks = 0;
    std::set<std::string> hosts;
    bool reduces = false;
    bool has_root = false;
    std::optional<double> average_gb_s;
    std::vector<Size> sizes;
  };

  /// With NCCL_TESTS_SPLIT, each group of ranks runs a collective of its own.
  void read_rank(std::string_view line) {
    const std::string_view group = until(trim(after(line, " group ")), " ").substr(0, 16);
    if (!m_run.group) m_run.group = group;
    if (group != *m_run.group) return;
    ++m_run.ranks;
    if (m_run.hosts.size() < 100'000)
      m_run.hosts.emplace(until(after(line, " on "), " ").substr(0, 64));
  }

  void read_operation(std::string_view line) {
    for (const char* name : {"all_reduce", "all_gather", "reduce_scatter", "alltoall", "broadcast",
                             "sendrecv", "reduce", "gather", "scatter", "hypercube"}) {
      if (!has(line, std::string(name) + "_perf")) continue;
      m_run.operation = name;
      return;
    }
  }

  void read_size(std::vector<std::string_view> words) {
    const std::int64_t bytes = whole_number(words[0]).value();
    // Older versions leave the reduction blank where there is none.
    const auto place_of = [&](std::string_view name) {
      return static_cast<std::size_t>(std::ranges::find(m_names, name) - m_names.begin());
    };
    if (words.size() + 1 == m_names.size() && place_of("redop") < words.size() &&
        parse_number(words[place_of("redop")]))
      words.insert(words.begin() + static_cast<std::ptrdiff_t>(place_of("redop")), "none");
    const auto word = [&](std::string_view name, bool is_in_place = false) {
      const std::size_t at =
          is_in_place
              ? m_names.size() - 1 -
                    static_cast<std::size_t>(std::find(m_names.rbegin(), m_names.rend(), name) -
                                             m_names.rbegin())
              : place_of(name);
      return at < std::min(words.size(), m_names.size()) ? words[at] : std::string_view();
    };
    const std::optional<double> time_us = parse_number(word("time"));
    if (!time_us || *time_us <= 0 || !parse_number(word("busbw")))
      return m_reading.skip("left out, as incomplete");
    if (m_run.sizes.size() == 1'000'000) throw InputError("one run has over a million sizes");
    m_run.reduces = !word("redop").empty() && word("redop") != "none";
    m_run.has_root = whole_number(word("root")).has_value();
    const bool is_wrong =
        parse_number(word("#wrong")) > 0.0 || parse_number(word("#wrong", true)) > 0.0;
    if (is_wrong) m_reading.skip("gave an incorrect result, flagged in x_status");
    m_run.sizes.push_back({bytes, std::string(word("type").substr(0, 16)), *time_us,
                           parse_number(word("time", true)), parse_number(word("algbw")),
                           parse_number(word("busbw")), is_wrong});
  }

  /// Older output does not name its collective, but bus over algorithm bandwidth differs for each.
  void infer_operation() {
    const Size& largest = *std::ranges::max_element(m_run.sizes, {}, &Size::bytes);
    if (m_run.ranks < 2 || largest.algorithm_gb_s.value_or(0) < 0.1) return;
    const auto ranks = static_cast<double>(m_run.ranks);
    const auto is_ratio = [&](double ratio) {
      return std::abs(*largest.bus_gb_s / *largest.algorithm_gb_s - ratio) < 0.03;
    };
    if (m_run.reduces) {
      m_run.operation = m_run.has_root                      ? "reduce"
                        : is_ratio(2 * (ranks - 1) / ranks) ? "all_reduce"
                        : is_ratio((ranks - 1) / ranks)     ? "reduce_scatter"
                                                            : "";
    } else if (m_run.has_root && is_ratio(1)) {
      m_run.operation = "broadcast";
    }
  }

  void emit_run() {
    if (m_run.sizes.empty()) return;
    if (m_run.operation.empty()) {
      infer_operation();
      m_reading.note("it does not name its collective" +
                     (m_run.operation.empty() ? "" : "; the columns fit " + m_run.operation));
    }
    const auto known = m_reading.options.device ? m_reading.options.device
                                                : m_reading.catalogue.find_known(m_run.device);
    for (const Size& size : m_run.sizes) {
      m_reading.set_text("device", known ? known->name : m_run.device)
          .set_text("op", m_run.operation)
          .set("bytes", size.bytes)
          .set_text("type", size.type);
      if (m_run.ranks > 0)
        m_reading.set("gpus", m_run.ranks).set("nodes", cell_of(m_run.hosts.size()));
      m_reading.set("time_ms", size.time_us / 1000)
          .set("in_place_time_ms", size.in_place_us ? Cell{*size.in_place_us / 1000} : Cell{});
      m_reading.set("algorithm_gb_s", cell_of(size.algorithm_gb_s))
          .set("bus_gb_s", cell_of(size.bus_gb_s))
          .set("run_mean_bus_gb_s", cell_of(m_run.average_gb_s));
      m_reading.set_text("x_status", size.is_wrong ? "incorrect" : "ok").emit();
    }
    m_run = {};
  }

  Reading& m_reading;
  std::vector<std::string> m_names;
  Run m_run;
};

}  // namespace

FileFormat nccl_tests_format() {
  return {"nccl-tests", Kind::collectives,
          "device op gpus nodes bytes type time_ms in_place_time_ms algorithm_gb_s bus_gb_s "
          "run_mean_bus_gb_s x_status",
          [](std::string_view line) { return has(line, "# nthread ") || is_nccl_header(line); },
          [](Reading& reading) { NcclReader(reading).read(); }};
}

}  // namespace gemmcast::importers
