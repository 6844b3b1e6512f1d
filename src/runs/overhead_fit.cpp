#include "overhead_fit.hpp"

#include <fmt/format.h>

#include <set>

#include "forest/random.hpp"
#include "learn/error_ranges.hpp"
#include "learn/offset_fit.hpp"

namespace gemmcast {
namespace {

constexpr std::size_t kRunFolds = 5;

/// How far each kind of overhead may move in a scope, against its own spread. By ConstantKind: the
/// host's time, a kernel's, one software's own, a board's power, a scaling law, a lab's habit,
/// its meter, and memory.
using Freedom = std::array<double, 8>;

// A user's few runs must do the work of all those scopes. Most of it is put down to the user, and
// so carries over to their other software and devices.
constexpr std::array<Freedom, 3> kOfUser{{{2, 1, 1, 0, 0.5, 4, 0, 1},
                                          {0.7, 0.4, 0.5, 0, 0.2, 0.5, 0, 0.5},
                                          {0.5, 0.3, 0.1, 0, 0.1, 0.7, 0, 0.1}}};
// Power belongs to boards, whatever runs on them.
constexpr Freedom kOfAllBoards{0, 0, 0, 1}, kOfLabsBoard{0, 0, 0, 0, 0, 0, 0.8},
    kOfUsersBoard{0, 0, 0, 0.6, 0, 0, 2};

/// How much of a lab's runs a fit takes. Their errors are alike, so more add nothing.
struct Sampling {
  /// Of each series, and the most that all the lab's runs count as.
  std::size_t runs = 160;
  double lab_weight = 160;
  bool takes_power = true;
};

/// How the built-in overheads of one kind of software are learnt.
struct Pooling {
  Freedom of_kind, of_software, of_lab;
  Sampling sampling;
  /// Of the labs, those for which an interval holds 90% of the runs.
  double covered_labs;
};

Pooling pooling_of(Software::Kind kind) {
  // A server's overheads are mostly its lab's: what a freer fit learns does harm at the next one.
  if (kind == Software::Kind::serving)
    return {{0.2, 0.25}, {0.7, 0.25}, {0.6, 1, 0, 0, 0, 1.5}, {24, 20, false}, 1.0 / 3};
  // What one framework overlaps says nothing of another, so a typical one has the collectives' own
  // times. So few labs have run these that the next may well be less like them than the median one.
  return {{1.5, 1.5, 0, 0, 1},
          {0.7, 0.35, 1, 0, 0.5},
          {0.1, 0.07, 0, 0, 0.05, 0.1},
          {.takes_power = false},
          0.75};
}

learn::Prior prior_of(std::string scope, const MeasuredRun& like, const Freedom& freedom,
                      bool is_of_a_lab) {
  learn::Prior prior{std::move(scope), {}, is_of_a_lab};
  for (std::size_t at = 0; const learn::Constant& info : overhead_list(like.standing.software.kind))
    prior.spreads.at(at++) = info.log_spread * freedom.at(static_cast<std::size_t>(info.kind)) *
                             (is_of_a_lab ? like.lab_spread : 1);
  return prior;
}

std::array<std::string, 3> scopes_of(const MeasuredRun& run) {
  return scopes_of(run.standing.software, *run.standing.device);
}

bool has_value(const MeasuredRun& run, std::string_view column) {
  for (std::size_t at = 0; at < run.figures.size(); ++at) {
    if (run.figures[at].column == column) return run.measured.at(at).has_value();
  }
  return false;
}

bool is_fitted(const MeasuredRun& run, std::size_t index, const Sampling& sampling) {
  using enum RunFigure::Quantity;
  const RunFigure& figure = run.figures[index];
  if (!run.measured.at(index) || figure.quantity == tail || has_value(run, figure.stands_in_for))
    return false;
  if (figure.quantity != rate) return figure.quantity != power || sampling.takes_power;
  // A rate that follows from the run's times would only count them twice.
  bool has_times = false, lacks_a_time = false;
  for (const RunFigure& other : run.figures) {
    if (other.quantity == time && other.stands_in_for.empty())
      (has_value(run, other.column) ? has_times : lacks_a_time) = true;
  }
  return !has_times || lacks_a_time;
}

/// Of runs that share their lab, software and device.
learn::Series series_of(const JobModel& base, Runs runs, std::size_t lab_runs,
                        const Sampling& sampling) {
  const double stood_for =
      std::max(1.0, static_cast<double>(runs.size()) / static_cast<double>(sampling.runs));
  forest::Random(0, runs.size()).shuffle(runs);
  runs.resize(std::min(runs.size(), sampling.runs));
  const Standing& like = runs.front()->standing;
  learn::Series series{.constants = overhead_list(like.software.kind),
                       .weight = std::min(stood_for, stood_for * sampling.lab_weight /
                                                         static_cast<double>(lab_runs))};
  // A user who is far from the base is not thereby noisy.
  if (base.starts_from_built_in) series.most_noise = 0.2;
  // For each run, its figures and their places among the errors.
  std::vector<std::vector<std::pair<std::size_t, std::size_t>>> places(runs.size());
  for (std::size_t figure = 0, next = 0; figure < runs.front()->figures.size(); ++figure) {
    series.figures.emplace_back();
    for (std::size_t at = 0; at < runs.size(); ++at) {
      if (!is_fitted(*runs[at], figure, sampling)) continue;
      places[at].emplace_back(figure, next++);
      ++series.figures.back().count;
    }
  }
  series.write_errors = [runs, places, start = overheads_of(base, like.software, *like.device)](
                            const learn::ConstantOffsets& shift, std::span<double> errors) {
    const Overheads overheads = shifted(start, shift);
    for (std::size_t at = 0; at < runs.size(); ++at) {
      const MeasuredRun::Values predicted = runs[at]->predict(overheads).values;
      for (const auto& [figure, place] : places[at])
        errors[place] =
            std::log(runs[at]->measured.at(figure).value() / predicted.at(figure).value());
    }
  };
  return series;
}

/// Hears each series of the runs, with one of its runs, and gives it its priors. Those of the
/// scopes that it names as kept go into the model. A lab's own are fitted, and then left behind.
void fit_scopes(JobModel& model, const Runs& runs, const Sampling& sampling, int threads,
                const auto& add_priors) {
  constexpr int kMostSteps = 30;
  std::map<std::tuple<std::string, std::uint32_t, std::string_view>, Runs> groups;
  std::map<std::uint32_t, std::size_t> lab_runs;
  for (const MeasuredRun* run : runs) {
    groups[{scopes_of(*run).back(), run->lab, run->figures[0].column}].push_back(run);
    ++lab_runs[run->lab];
  }
  std::vector<learn::Series> all;
  std::map<std::string, Software::Kind> kept;
  for (const auto& [key, alike] : groups) {
    const MeasuredRun& like = *alike.front();
    learn::Series& series = all.emplace_back(series_of(model, alike, lab_runs[like.lab], sampling));
    const std::optional<learn::Prior> of_lab = add_priors(like, series.priors);
    for (const learn::Prior& prior : series.priors) kept[prior.scope] = like.standing.software.kind;
    if (of_lab) series.priors.push_back(*of_lab);
  }
  for (const auto& [scope, offsets] : learn::fit_offsets(std::move(all), kMostSteps, threads)) {
    if (!kept.contains(scope)) continue;
    for (std::size_t at = 0; const learn::Constant& info : overhead_list(kept[scope])) {
      if (const double offset = offsets.at(at++); offset != 0)
        model.offsets[scope][std::string(info.name)] = offset;
    }
  }
}

bool has_figure(const MeasuredRun& run, bool is_power) {
  for (std::size_t at = 0; at < run.figures.size(); ++at) {
    if ((run.figures[at].quantity == RunFigure::Quantity::power) == is_power && run.measured.at(at))
      return true;
  }
  return false;
}

bool is_metered(const MeasuredRun& run) { return has_figure(run, true); }

void cover(JobModel& model, const std::string& scope, const MeasuredRun& run) {
  const Position& position = run.standing.position;
  model.coverage.try_emplace(scope, Envelope::around(position)).first->second.include(position);
}

/// Hears each run with its prediction, under overheads that were fitted without its fold.
void hold_out(JobModel trial, const Runs& runs, std::size_t folds, int threads, const auto& fold_of,
              const auto& take) {
  for (std::size_t fold = 0; fold < folds; ++fold) {
    Runs kept, tested;
    for (std::size_t at = 0; at < runs.size(); ++at)
      (fold_of(at) == fold ? tested : kept).push_back(runs[at]);
    if (tested.empty()) continue;
    fit_overheads(trial, kept, threads);
    for (const MeasuredRun* run : tested) {
      const Standing& standing = run->standing;
      take(*run, run->predict(overheads_of(trial, standing.software, *standing.device)));
    }
  }
}

}  // namespace

void fit_overheads(JobModel& model, const Runs& runs, int threads) {
  model.offsets.clear();
  if (model.starts_from_built_in) {
    std::set<std::string> metered;
    // Watts alone must not be put down to slower software.
    std::set<Software::Kind> timed;
    for (const MeasuredRun* run : runs) {
      if (has_figure(*run, false)) timed.insert(run->standing.software.kind);
      if (run->standing.is_held || is_metered(*run)) metered.insert(run->standing.device->name);
    }
    return fit_scopes(model, runs, {}, threads, [&](const MeasuredRun& like, auto& priors) {
      const Device& device = *like.standing.device;
      for (std::size_t at = 0; const std::string& scope : scopes_of(like)) {
        if (timed.contains(like.standing.software.kind))
          priors.push_back(prior_of(scope, like, kOfUser.at(at), at == 0));
        ++at;
      }
      if (metered.contains(device.name))
        priors.push_back(prior_of(power_scopes_of(device)[1], like, kOfUsersBoard, false));
      return std::optional<learn::Prior>();
    });
  }
  std::map<Software, std::set<std::uint32_t>> labs;
  for (const MeasuredRun* run : runs) labs[run->standing.software].insert(run->lab);
  if (runs.empty()) return;
  const Pooling pooling = pooling_of(runs.front()->standing.software.kind);
  fit_scopes(model, runs, pooling.sampling, threads, [&](const MeasuredRun& like, auto& priors) {
    const Software& software = like.standing.software;
    const std::array scopes = scopes_of(like);
    priors.push_back(prior_of(scopes[0], like, pooling.of_kind, false));
    if (!software.name.empty())
      priors.push_back(prior_of(scopes[1], like, pooling.of_software, false));
    // Where one lab alone has run some software, its habits cannot be told from that
    // software's.
    return labs[software].size() > 1 || software.name.empty()
               ? std::optional(prior_of(fmt::format("{} lab {}", scopes[0], like.lab), like,
                                        pooling.of_lab, true))
               : std::nullopt;
  });
}

void calibrate_jobs(JobModel& model, const Runs& runs, int threads) {
  const JobModel base{.stated = model.stated};
  model.coverage.clear();
  model.error_ranges.clear();
  model.is_stale = false;
  fit_overheads(model, runs, threads);
  for (const MeasuredRun* run : runs) {
    cover(model, scopes_of(*run).back(), *run);
    if (is_metered(*run)) cover(model, power_scopes_of(*run->standing.device)[1], *run);
  }
  if (runs.size() < learn::kLeastErrors) return;
  std::map<std::string, std::vector<double>> errors;
  hold_out(
      base, runs, kRunFolds, threads,
      [](std::size_t at) { return forest::Random(0, at).below(kRunFolds); },
      [&](const MeasuredRun& run, const MeasuredRun::Predicted& predicted) {
        if (const auto error = run.step_log_error(predicted))
          errors[scopes_of(run).back()].push_back(*error);
        if (const auto error = run.power_log_error(predicted))
          errors[power_scopes_of(*run.standing.device)[1]].push_back(*error);
      });
  for (auto& [scope, own] : errors) {
    if (const auto range = learn::range_of_errors(own)) model.error_ranges[scope] = *range;
  }
}

JobModel train_jobs(const Runs& runs, int threads, bool tries_labs) {
  JobModel model{.starts_from_built_in = false};
  std::map<Software::Kind, Runs> by_kind;
  for (const MeasuredRun* run : runs) by_kind[run->standing.software.kind].push_back(run);
  for (const auto& [kind, alike] : by_kind) {
    learn::LabErrors errors;
    JobModel part{.starts_from_built_in = false};
    fit_overheads(part, alike, threads);
    model.offsets.merge(part.offsets);
    std::map<std::uint32_t, std::size_t> places;
    for (const MeasuredRun* run : alike) places.try_emplace(run->lab, places.size());
    hold_out(
        part, alike, tries_labs ? places.size() : 0, threads,
        [&, &own = alike](std::size_t at) { return places.at(own[at]->lab); },
        [&](const MeasuredRun& run, const MeasuredRun::Predicted& predicted) {
          const Standing& standing = run.standing;
          if (const auto error = run.step_log_error(predicted))
            errors.add(standing.pool(), run.lab, standing.limit_share(predicted.step_ms),
                       standing.kinship(), *error);
        });
    errors.store_in(model.error_ranges, pooling_of(kind).covered_labs);
  }
  return model;
}

void train_power(JobModel& model, const Runs& runs, int threads) {
  // Boards differ more from lab to lab than a lab's runs do from one another.
  constexpr Sampling kSampling{.runs = 24, .lab_weight = 15};
  model.offsets.erase(power_scopes_of(*runs.front()->standing.device)[0]);
  fit_scopes(model, runs, kSampling, threads, [](const MeasuredRun& like, auto& priors) {
    const auto [of_all, of_board] = power_scopes_of(*like.standing.device);
    priors.push_back(prior_of(of_all, like, kOfAllBoards, false));
    return std::optional(
        prior_of(fmt::format("{} lab {}", of_board, like.lab), like, kOfLabsBoard, true));
  });
  for (const MeasuredRun* run : runs) {
    if (is_metered(*run)) cover(model, power_scopes_of(*run->standing.device)[1], *run);
  }
}

std::vector<RunOutcome> outcomes_of(const JobModel& model, const Runs& runs) {
  std::vector<RunOutcome> outcomes;
  for (const MeasuredRun* run : runs) {
    const Calibration calibration(model, run->standing);
    const MeasuredRun::Predicted predicted = run->predict(calibration.overheads());
    for (std::size_t at = 0; at < run->figures.size(); ++at) {
      if (!run->measured.at(at) || !predicted.values.at(at)) continue;
      Trial trial{run->standing.device->name, run->measured.at(at).value(),
                  predicted.values.at(at).value()};
      if (run->figures[at].is_of_step) {
        trial.is_covered =
            calibration.interval_ms(run->standing, predicted.step_ms)
                .contains(predicted.step_ms * std::exp(run->step_log_error(predicted).value()));
      }
      if (run->figures[at].quantity == RunFigure::Quantity::power) {
        const GpuPower& each = predicted.gpu_power.value();
        trial.is_covered = each.interval_w.contains(each.mean_w * trial.measured / trial.predicted);
      }
      outcomes.push_back({run, run->figures[at].column, trial});
    }
  }
  return outcomes;
}

}  // namespace gemmcast
