#include "serving.hpp"

#include <fmt/format.h>

#include <set>

#include "core/text.hpp"
#include "forest/parallel.hpp"
#include "forest/random.hpp"
#include "runs.hpp"

namespace gemmcast::accuracy {
namespace {

using Models = std::vector<std::shared_ptr<const JobModel>>;

struct Served {
  const PublicRun* run = nullptr;
  /// By column.
  std::map<std::string_view, Trial> trials{};
  /// Of TPOT's interval: its high end over its low one.
  double width = 0;

  [[nodiscard]] std::string cell(const std::string& column) const {
    return run->row.contains(column) ? run->row.at(column) : "";
  }
  /// Of the mean; or of the median, where only that was published.
  [[nodiscard]] const Trial* centre(const std::string& figure) const {
    for (const char* end : {"_ms", "_p50_ms"}) {
      if (const auto found = trials.find(figure + end); found != trials.end())
        return &found->second;
    }
    return nullptr;
  }
};
using AllServed = std::vector<Served>;

AllServed served_by(const PublicRuns& runs, const Models& models) {
  const std::vector<MeasuredRun> simulated = simulated_under(runs, models);
  AllServed all;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    if (!models[at]) continue;
    Served& one = all.emplace_back(Served{&runs[at]});
    for (const RunOutcome& outcome : outcomes_of(*models[at], {&simulated[at]}))
      one.trials[outcome.column] = outcome.trial;
    const Standing& standing = simulated[at].standing;
    const Calibration calibration(*models[at], standing);
    const Interval interval =
        calibration.interval_ms(standing, simulated[at].predict(calibration.overheads()).step_ms);
    one.width = interval.high / interval.low;
  }
  return all;
}

AllServed such_that(AllServed all, const auto& is_kept) {
  std::erase_if(all, [&](const Served& one) { return !is_kept(one); });
  return all;
}

/// Values of runs, weighed so that each lab counts once.
class ByLab {
 public:
  /// `value_of` gives an optional.
  ByLab(const AllServed& all, const auto& value_of) {
    std::map<std::string, std::vector<double>> values;
    for (const Served& one : all) {
      if (const std::optional<double> value = value_of(one))
        values[one.cell("source")].push_back(*value);
    }
    for (const auto& [lab, own] : values) {
      for (const double value : own)
        m_weighed.emplace_back(value, 1 / static_cast<double>(own.size() * values.size()));
    }
    std::ranges::sort(m_weighed);
  }

  [[nodiscard]] std::optional<double> mean() const {
    double total = 0;
    for (const auto& [value, weight] : m_weighed) total += value * weight;
    return m_weighed.empty() ? std::nullopt : std::optional(total);
  }
  [[nodiscard]] std::optional<double> median() const {
    double total = 0;
    for (const auto& [value, weight] : m_weighed) {
      if (total += weight; total >= 0.5) return value;
    }
    return std::nullopt;
  }

 private:
  std::vector<std::pair<double, double>> m_weighed;
};

std::string percent_cell(std::optional<double> share) {
  return share ? fmt::format(" {:.1f}% |", 100 * *share) : " |";
}

std::optional<double> error_in(const Trial* trial) {
  return trial == nullptr ? std::nullopt
                          : std::optional(std::abs(trial->predicted / trial->measured - 1));
}

ByLab errors_in(const AllServed& all, const std::string& figure) {
  return {all, [&](const Served& one) { return error_in(one.centre(figure)); }};
}

/// Of the 99th percentile over the mean.
ByLab tail_errors_in(const AllServed& all, const std::string& figure) {
  return {all, [&](const Served& one) -> std::optional<double> {
            const auto mean = one.trials.find(figure + "_ms"),
                       tail = one.trials.find(figure + "_p99_ms");
            if (mean == one.trials.end() || tail == one.trials.end()) return std::nullopt;
            const Trial ratio{"", tail->second.measured / mean->second.measured,
                              tail->second.predicted / mean->second.predicted};
            return error_in(&ratio);
          }};
}

std::string serving_line(const std::string& test, const AllServed& all) {
  const ByLab tpot = errors_in(all, "tpot");
  const ByLab covered(all, [](const Served& one) {
    const Trial* trial = one.centre("tpot");
    return trial == nullptr ? std::nullopt : std::optional(trial->is_covered.value() ? 1.0 : 0.0);
  });
  const ByLab widths(all, [](const Served& one) { return std::optional(one.width); });
  const ByLab throughput(all, [](const Served& one) {
    const auto found = one.trials.find("output_tokens_per_s");
    return error_in(found == one.trials.end() ? nullptr : &found->second);
  });
  return fmt::format("| {} | {} |", test, all.size()) + percent_cell(tpot.mean()) +
         percent_cell(tpot.median()) + percent_cell(covered.mean()) +
         fmt::format(" {:.2f} |", widths.median().value()) +
         percent_cell(errors_in(all, "ttft").median()) +
         percent_cell(tail_errors_in(all, "ttft").median()) +
         percent_cell(tail_errors_in(all, "tpot").median()) + percent_cell(throughput.median()) +
         "\n";
}

std::string lines_by_lab(const AllServed& all) {
  std::set<std::string> labs;
  for (const Served& one : all) labs.insert(one.cell("source"));
  std::string text;
  for (const std::string& lab : labs)
    text +=
        serving_line("… `" + lab + "`",
                     such_that(all, [&](const Served& one) { return one.cell("source") == lab; }));
  return text;
}

bool is_steady(const Served& one) {
  return one.cell("x_load").empty() || one.cell("x_load") == "steady";
}
bool has_feature(const Served& one) { return one.run->path.ends_with("features.csv.gz"); }
bool is_of_llm(const PublicRun& run) { return run.path.find("/llm/") != std::string::npos; }

std::string key_of(const Cells& row, std::string_view columns) {
  std::string key;
  for (const std::string_view column : split(columns, ' ')) {
    const auto cell = row.find(column);
    key += (cell == row.end() ? "" : cell->second) + "|";
  }
  return key;
}

/// Of runs with and without it at one load, the share in which the quicker one is foretold.
std::string speculation_line(const AllServed& all) {
  const auto load_of = [](const Served& one) {
    // Labs state lengths as they came out, which differ a little between such runs.
    const auto rounded = [&](const char* column) {
      return std::round(2 * std::log2(parse_number(one.cell(column)).value()));
    };
    return fmt::format(
        "{} {} {}",
        key_of(one.run->row,
               "source device engine config weights tensor attention_data concurrency rate"),
        rounded("input_tokens"), rounded("output_tokens"));
  };
  const AllServed together = such_that(all, [](const Served& one) {
    return one.cell("disaggregated") != "1" && one.centre("tpot");
  });
  std::map<std::string, const Trial*> plain;
  for (const Served& one : together) {
    if (one.cell("draft_tokens").empty()) plain[load_of(one)] = one.centre("tpot");
  }
  double pairs = 0, losses = 0, foretold_losses = 0;
  const ByLab foretold(together, [&](const Served& one) -> std::optional<double> {
    if (one.cell("draft_tokens").empty() || !plain.contains(load_of(one))) return std::nullopt;
    const Trial &with = *one.centre("tpot"), &without = *plain.at(load_of(one));
    const bool pays = with.measured < without.measured,
               is_said_to = with.predicted < without.predicted;
    pairs += 1;
    losses += pays ? 0 : 1;
    foretold_losses += pays || is_said_to ? 0 : 1;
    return pays == is_said_to ? 1 : 0;
  });
  return fmt::format(
      "\n| Test | Pairs | Foretold | Pairs in which it loses | … foretold "
      "|\n|---|--:|--:|--:|--:|\n"
      "| Whether speculation pays, each lab left out | {} |{} {} | {} |\n",
      pairs, percent_cell(foretold.mean()), losses, foretold_losses);
}

/// Two runs of each server are drawn, and `calibrate` learns from them on top of the model that
/// never saw the lab. Its other runs get that calibration.
Models calibrated_on_two(const PublicRuns& runs, const Models& unseen) {
  constexpr std::size_t kLeastRuns = 4, kMostServers = 12;
  std::map<std::string, std::map<std::string, std::vector<std::size_t>>> labs;
  for (std::size_t at = 0; at < runs.size(); ++at) {
    const Cells& row = runs[at].row;
    if (runs[at].fitted && is_steady({&runs[at]}) &&
        !(row.at("tpot_ms").empty() && row.at("ttft_ms").empty()))
      labs[row.at("source")]
          [runs[at].path + key_of(row,
                                  "device engine engine_version config weights tensor pipeline "
                                  "expert attention_data draft_tokens disaggregated")]
              .push_back(at);
  }
  std::vector<std::vector<std::size_t>> servers;
  for (auto& [lab, own] : labs) {
    std::vector<std::vector<std::size_t>> usable;
    forest::Random random(0, forest::Random::stream_of(lab));
    for (auto& [key, places] : own) {
      random.shuffle(places);
      if (places.size() >= kLeastRuns) usable.push_back(places);
    }
    random.shuffle(usable);
    usable.resize(std::min(usable.size(), kMostServers));
    std::ranges::move(usable, std::back_inserter(servers));
  }
  Models models(runs.size());
  forest::parallel_for(servers.size(), forest::available_threads(), [&](std::size_t index) {
    const std::vector<std::size_t>& places = servers[index];
    const auto model = std::make_shared<const JobModel>(calibrated_on(
        runs[places[0]].path, {runs[places[0]].row, runs[places[1]].row}, *unseen[places[0]]));
    for (const std::size_t at : std::span(places).subspan(2)) models[at] = model;
  });
  return models;
}

}  // namespace

std::string test_serving(Bench& bench) {
  const PublicRuns runs = serving_runs(bench);
  const auto column = [](const char* name) {
    return [name](const Cells& row) { return row.at(name); };
  };
  const Models unseen = held_out_by(runs, column("source"), {.of_intervals = SIZE_MAX});
  const AllServed all = served_by(runs, unseen);
  const AllServed steady = such_that(all, is_steady);
  const AllServed plain = such_that(steady, [](const Served& one) { return !has_feature(one); });
  std::string text =
      "| Test | Settings | TPOT, mean | TPOT, median | TPOT in its 90% interval | Its width | "
      "TTFT, median | "
      "TTFT's p99 over its mean | TPOT's p99 over its mean | Throughput, median |\n"
      "|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n";
  text += serving_line("Serving, each lab left out", plain) + lines_by_lab(plain);
  text += serving_line("… short or overloaded runs", such_that(all, std::not_fn(is_steady)));
  for (const auto& [feature, mark] : {std::pair{"disaggregation", "prefill_gpus"},
                                      {"speculation", "draft_tokens"},
                                      {"prefix caches", "prefix_hit_rate"}}) {
    text += serving_line(
        fmt::format("… {}", feature),
        such_that(steady, [name = mark](const Served& one) { return !one.cell(name).empty(); }));
  }
  if (!bench.is_quick()) {
    text += serving_line("Calibrated on two runs of a server",
                         served_by(runs, calibrated_on_two(runs, unseen)));
    for (const auto& [test, name, folds] :
         {std::tuple{"Models held out, on `llm/`", "config", Folds{.of_overheads = 5}},
          {"Each GPU left out, on `llm/`", "device", Folds{}}}) {
      Models models = held_out_by(runs, column(name), folds);
      for (std::size_t at = 0; at < runs.size(); ++at) {
        if (!is_of_llm(runs[at])) models[at] = nullptr;
      }

      text += serving_line(test, served_by(runs, models));
    }
  }
  return text + speculation_line(all);
}

}  // namespace gemmcast::accuracy
