#include "sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "rows.hpp"

namespace gemmcast::measure {
namespace {

double recorded_s(const AppendLog::Cells& cells) {
  return parse_number(cells[measurement_format().index_of("x_spent_s")]).value_or(0);
}

std::string memory_problem(const Point& point, std::size_t available_bytes) {
  const double bytes = Protocol::needed_bytes(point.query);
  if (!point.refusal.empty() || bytes <= static_cast<double>(available_bytes)) return "";
  return fmt::format("it needs {:.3g} GB of memory, and {:.3g} GB is free", bytes / 1e9,
                     static_cast<double>(available_bytes) / 1e9);
}

std::string budget_problem(double expected_s, double left_s) {
  if (expected_s <= left_s) return "";
  return fmt::format("it needs about {:.3g} s, and {:.3g} s of the budget is left", expected_s,
                     std::max(left_s, 0.0));
}

void tally(const PointResult& outcome, SweepSummary& summary) {
  if (outcome.status == Status::unsupported) ++summary.unsupported;
  if (outcome.status == Status::wrong) ++summary.wrong;
  if (outcome.status != Status::ok) return;
  ++summary.measured;
  summary.noisy += std::count(outcome.flags.begin(), outcome.flags.end(), "noisy");
  if (outcome.company == Company::contended) ++summary.contended;
}

}  // namespace

std::vector<Forecast> forecast(const Protocol& protocol, const std::vector<Point>& plan,
                               const AppendLog& log, const SweepOptions& options) {
  const std::size_t available_bytes = protocol.backend().available_bytes();
  double left_s = options.budget_s.value_or(HUGE_VAL);
  std::vector<Forecast> forecasts;
  for (const Point& point : plan) {
    const AppendLog::Cells* done = log.find(point_cells(point));
    Forecast& next = forecasts.emplace_back(Forecast{protocol.expected_s(point), done != nullptr});
    if (done != nullptr) {
      if (options.budget_is_total) left_s -= recorded_s(*done);
      continue;
    }
    next.skip_reason = memory_problem(point, available_bytes);
    if (next.skip_reason.empty()) next.skip_reason = budget_problem(next.expected_s, left_s);
    if (next.skip_reason.empty()) left_s -= next.expected_s;
  }
  return forecasts;
}

SweepSummary run_sweep(Protocol& protocol, const std::vector<Point>& plan, AppendLog& log,
                       const SweepOptions& options) {
  SweepSummary summary;
  std::vector<const Point*> missing;
  double budget_left_s = options.budget_s.value_or(HUGE_VAL);
  double expected_left_s = 0;
  const std::size_t available_bytes = protocol.backend().available_bytes();
  for (const Point& point : plan) {
    if (const AppendLog::Cells* done = log.find(point_cells(point))) {
      ++summary.already_done;
      if (options.budget_is_total) budget_left_s -= recorded_s(*done);
    } else if (const auto reason = memory_problem(point, available_bytes); !reason.empty()) {
      ++summary.skipped;
      options.problem(point, "skipped: " + reason);
    } else {
      missing.push_back(&point);
      expected_left_s += protocol.expected_s(point);
    }
  }

  const SystemDescription system = protocol.backend().system();
  const std::size_t total = summary.already_done + missing.size();
  std::size_t done = summary.already_done;
  // A second of each, so that the first points do not swing the time left.
  double spent_s = 1;
  double expected_spent_s = 1;
  double last_s = protocol.clock().now_s();
  for (const Point* point : missing) {
    const double left_s = std::min(budget_left_s, expected_left_s * spent_s / expected_spent_s);
    options.progress(done++, total, std::max(left_s, 0.0));
    const double expected_s = protocol.expected_s(*point);
    expected_left_s -= expected_s;
    const std::string over_budget = budget_problem(expected_s, budget_left_s);
    if (!over_budget.empty() && options.budget_is_total) break;
    PointResult outcome = over_budget.empty() ? protocol.measure(*point) : PointResult{};
    if (!over_budget.empty() || outcome.status == Status::no_memory) {
      ++summary.skipped;
      options.problem(*point, "skipped: " + over_budget + outcome.reason);
      continue;
    }
    // With the time between points, so that the budget is one of real time.
    outcome.spent_s = protocol.clock().now_s() - last_s;
    last_s += outcome.spent_s;
    budget_left_s -=
        recorded_s(log.append(measurement_row(*point, outcome, system, options.device_spec)));
    spent_s += outcome.spent_s;
    expected_spent_s += expected_s;
    tally(outcome, summary);
    if (outcome.status == Status::failed) {
      throw OperationError(
          fmt::format("{} failed: {}. That is recorded; the same command goes on past it",
                      describe(*point), outcome.reason));
    }
    if (outcome.status != Status::ok)
      options.problem(*point, fmt::format("{}: {}", to_string(outcome.status), outcome.reason));
  }
  options.progress(total, total, 0);
  return summary;
}

}  // namespace gemmcast::measure
