#include "metered.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace gemmcast::accuracy {
namespace {

constexpr auto kSweptFigures = std::to_array<RunFigure>(
    {{"slowdown", RunFigure::Quantity::time}, {"gpu_power_w", RunFigure::Quantity::power}});

/// An epoch stands for a step, as only ratios within a sweep count. Their type is not stated, and
/// is taken as PyTorch's default of the time.
PublicRuns zeus_runs(const Bench& bench) {
  const std::map<std::string, std::pair<std::string, std::string>> networks{
      {"imagenet", {"resnet50", ""}},
      {"squad", {"bert_base", "384"}},
      {"sentiment140", {"bert_base", "128"}}};
  const std::string path = bench.folder() + "/labs/zeus-power-limits.csv.gz";
  std::vector<Cells> rows;
  for (Cells row : rows_of(path)) {
    const auto known = networks.find(row["dataset"]);
    if (known == networks.end()) continue;
    std::tie(row["network"], row["seq"]) = known->second;
    row["sweep"] =
        fmt::format("{} {} {} {}", row["device"], row["dataset"], row["optimizer"], row["batch"]);
    row["mode"] = "train";
    row["dtype"] = row["device"] == "a40" ? "tf32" : "fp32";
    row["runtime_ms"] = row["epoch_s"];
    row.erase("optimizer");
    row.erase("epoch_s");
    rows.push_back(std::move(row));
  }
  return runs_of(path, rows, [](const Cells&) { return std::optional<double>(); });
}

std::optional<double> number_in(const Cells& row, const char* column) {
  return row.contains(column) ? parse_number(row.at(column)) : std::nullopt;
}

/// For the same work, by the first figure that was measured.
double time_in(const MeasuredRun& run, const MeasuredRun::Values& values) {
  const auto at = static_cast<std::size_t>(
      std::ranges::find_if(run.measured, &std::optional<double>::has_value) - run.measured.begin());
  return run.figures[at].quantity == RunFigure::Quantity::rate ? 1 / values.at(at).value()
                                                               : values.at(at).value();
}

/// `highest` is null for a run that has no higher one.
MeasuredRun beside(const PublicRun& own, const MeasuredRun* highest) {
  MeasuredRun run = own.tested;
  run.figures = kSweptFigures;
  run.measured = {std::nullopt,
                  number_in(own.row, own.row.contains("power_w") ? "power_w" : "gpu_power_w")};
  if (highest != nullptr)
    run.measured[0] =
        time_in(own.tested, own.tested.measured) / time_in(*highest, highest->measured);
  run.predict = [one = own.tested, top = highest != nullptr
                                             ? std::optional(*highest)
                                             : std::nullopt](const Overheads& overheads) {
    MeasuredRun::Predicted predicted = one.predict(overheads);
    const double slowdown =
        top ? time_in(one, predicted.values) / time_in(*top, top->predict(overheads).values) : 1;
    predicted.values = {slowdown, predicted.gpu_power.value().mean_w};
    return predicted;
  };
  return run;
}

void add_metered(const PublicRuns& runs, std::vector<Metered>& all) {
  const auto sweep_of = [](const Cells& row) {
    return row.contains("sweep") ? row.at("sweep") : "";
  };
  const auto setting_of = [](const Cells& row) {
    return std::pair(number_in(row, "power_limit_w"), number_in(row, "sm_clock_mhz"));
  };
  std::map<std::string, const PublicRun*> highest;
  for (const PublicRun& run : runs) {
    const PublicRun*& top = highest[sweep_of(run.row)];
    if (top == nullptr || setting_of(run.row) > setting_of(top->row)) top = &run;
  }
  for (const PublicRun& run : runs) {
    const std::string sweep = sweep_of(run.row);
    const bool is_highest = sweep.empty() || highest[sweep] == &run;
    const auto [limit_w, clock_mhz] = setting_of(run.row);
    const MeasuredRun swept = beside(run, is_highest ? nullptr : &highest[sweep]->tested);
    if (sweep.empty() && !swept.measured[1]) continue;
    const double own_w = swept.standing.device->tdp_w;
    all.push_back({run.row.at("source"), swept, sweep, limit_w.value_or(own_w), is_highest,
                   clock_mhz.has_value(), !clock_mhz && limit_w.value_or(own_w) >= own_w});
  }
}

}  // namespace

PublicRuns power_lab_runs(const Bench& bench) {
  const std::string path = bench.folder() + "/power/jobs.csv.gz";
  std::vector<Cells> rows = rows_of(path);
  std::erase_if(rows, [](const Cells& row) { return row.at("x_suspect") == "1"; });
  return runs_of(path, rows, [](const Cells& row) -> std::optional<double> {
    // The runs of `energaizer` lack the output head, which is much of GPT-2.
    if (row.at("kind") != "network" || !row.at("power_limit_w").empty() ||
        (row.at("source") == "energaizer" && row.at("network").starts_with("gpt2")))
      return std::nullopt;
    return 3;
  });
}

std::vector<Metered> metered_runs(const Bench& bench, const PublicRuns& power_labs,
                                  const PublicRuns& serving) {
  std::vector<Metered> all;
  add_metered(power_labs, all);
  add_metered(zeus_runs(bench), all);
  add_metered(serving, all);
  return all;
}

}  // namespace gemmcast::accuracy
