#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "learn/screening.hpp"
#include "support.hpp"
#include "tune/advice.hpp"
#include "tune/cutlass_collective.hpp"
#include "tune/emit.hpp"
#include "tune/power_settings.hpp"
#include "tune/ranking.hpp"
#include "unused.hpp"
#include "verify.hpp"

namespace gemmcast {
namespace {

struct Emitter {
  std::string_view family;
  std::string (*emit)(std::span<const tune::Choice>);
  int usual_top = 1;
};

/// By TuneRequest::Code.
constexpr std::array<Emitter, 4> kEmitters{{{"cutlass", tune::emit_cutlass},
                                            {"cutlass", tune::emit_profiler},
                                            {"cutlass", tune::emit_cmake},
                                            {"triton", tune::emit_triton, 5}}};

void check_combination(const TuneRequest& r) {
  const int studies = int{r.sweep.has_value()} + int{r.advises} + int{r.studies_tiles};
  if (studies + int{r.cover.has_value()} > 1)
    throw InputError("give only one of --sweep, --advise, --tile-study and --cover");
  if (studies > 0 && (r.emit || r.verify || r.candidates || r.is_pareto_only))
    throw InputError(
        "--emit, --verify, --candidates and --pareto are for rankings, not for --sweep, --advise "
        "or --tile-study");
  if (r.cover && r.verify) throw InputError("--verify cannot be used with --cover");
  if (!r.sweep && (!r.sweep_values.empty() || r.max_slowdown_pct))
    throw InputError("--values and --max-slowdown need --sweep power-limit or --sweep clock");
  if (r.max_slowdown_pct.value_or(0) < 0) throw InputError("--max-slowdown must not be negative");
}

/// Rows that differ only in their kernel are one problem.
std::vector<tune::Call> read_calls(const std::string& path, const Catalogue& catalogue,
                                   const ReadOptions& options) {
  // Each one's candidates are held until the end.
  constexpr std::size_t kMostShapes = 100'000;
  const auto opened = importers::open_shapes(path, catalogue, options);
  TableReader& table = *opened;
  QueryReader reader(table, catalogue, options);
  const auto count_column = table.column("count");
  std::vector<tune::Call> calls;
  std::map<std::uint64_t, std::size_t> place_of;
  bool was_told = false;
  while (table.next()) {
    if (app::skips_other_operation(table, options, was_told)) continue;
    Query query = reader.read();
    query.kernel = options.defaults.kernel;
    const auto [place, is_new] = place_of.try_emplace(query_fingerprint(query), calls.size());
    if (is_new) calls.push_back({query, 0});
    if (calls.size() > kMostShapes)
      table.fail(fmt::format("there are over {} distinct shapes: split the file", kMostShapes));
    try {
      double& count = calls[place->second].count;
      count = count_column ? count + static_cast<double>(table.count(count_column).value_or(1)) : 1;
    } catch (const InputError& error) {
      table.fail(error.what());
    }
  }
  if (calls.empty()) throw InputError(table.name() + " has no shapes");
  return calls;
}

std::vector<tune::Call> calls_of(const TuneRequest& request, const Session& session,
                                 const ReadOptions& options, bool is_tiled) {
  std::vector<tune::Call> calls;
  for (const Subject& subject : request.subjects) {
    const auto* word = std::get_if<std::string>(&subject);
    if (const auto path = app::file_of(subject, session)) {
      std::ranges::move(read_calls(*path, session.catalogue(), options), std::back_inserter(calls));
    } else if (word != nullptr && workload::find_built_in(*word)) {
      throw InputError(quote(*word) +
                       " is a network, and tune takes shapes: 'gemmcast network' lists its GEMMs, "
                       "and takes --power-limit 300,400,500");
    } else {
      calls.push_back({app::query_for(app::shape_of(subject), options)});
    }
  }
  if (calls.empty()) throw InputError("give shapes, such as 4096x11008x4096, or a file of them");
  for (auto& [query, count] : calls) {
    if (request.verify || (request.emit && query.gemm.weights != Weights::fp8_block))
      app::require_plain(query.gemm, "emit or verify");
    // The paper's kernel has one dtype, and a limit only tells once the clock has settled.
    if (is_tiled && !request.settings.dtype) query.gemm.dtype = Dtype::fp32;
    if (request.studies_tiles && !request.settings.layout) query.gemm.layout = Layout::tt;
    if (request.sweep && !request.settings.regime) query.regime = Regime::sustained;
  }
  return calls;
}

std::vector<std::string> families_of(const TuneRequest& request) {
  if (request.studies_tiles) return {"tiled"};
  std::vector<std::string> families;
  if (request.settings.kernel) {
    for (const std::string_view label : split(*request.settings.kernel, ','))
      families.push_back(label == "simt" ? "cutlass" : decode_kernel_label(label).kernel.family);
  }
  if (!request.emit) return families;
  const std::string_view emitted = kEmitters[static_cast<std::size_t>(*request.emit)].family;
  if (!families.empty() && std::ranges::count(families, emitted) == 0)
    throw InputError(fmt::format("this --emit needs --kernel {}", emitted));
  return {std::string(emitted)};
}

/// The kernels that --kernel lists, where it gives any by its full name.
std::vector<tune::Candidate> named_kernels(const QuerySettings& settings) {
  std::vector<tune::Candidate> candidates;
  if (!settings.kernel) return candidates;
  for (const std::string_view label : split(*settings.kernel, ',')) {
    tune::Candidate& candidate = candidates.emplace_back(tune::candidate_named(label));
    candidate.kernel.split_k = settings.split_k;
    candidate.is_default = candidates.size() == 1;
  }
  if (std::ranges::none_of(candidates, &tune::Candidate::is_as_named)) candidates.clear();
  return candidates;
}

Ranking rank_one(const TuneRequest& request, const Listener& listener, Predictor& predictor,
                 const Query& query, const tune::SpaceOptions& space) {
  Ranking ranking{query, space_for(query, space)};
  ranking.space.require_any(query);
  for (const std::string& warning : warnings_for(
           {.gemm = query.gemm, .device = query.device, .power_limit_w = query.power_limit_w}))
    listener.warn(warning);
  std::vector<RankedCandidate>& entries = ranking.entries;
  for (const tune::Ranked& ranked :
       rank(predictor, query, ranking.space.candidates, request.objective))
    entries.push_back({ranking.space.candidates[ranked.index], ranked});
  ranking.usual = *std::ranges::min_element(entries, {}, [](const RankedCandidate& entry) {
    return std::pair(!entry.candidate.is_default, entry.ranked.index);
  });
  for (RankedCandidate& entry : entries) {
    entry.gain_over_default = cost_of(ranking.usual.ranked.prediction, request.objective) /
                              cost_of(entry.ranked.prediction, request.objective);
  }
  if (request.is_pareto_only)
    std::erase_if(entries, [](const RankedCandidate& entry) { return !entry.ranked.is_pareto; });
  if (request.verify) app::verify(request, listener, ranking);
  std::optional<int> top = request.top ? request.top : request.verify;
  if (request.emit && !request.top)
    top = kEmitters[static_cast<std::size_t>(*request.emit)].usual_top;
  if (top && !request.studies_tiles && *top < std::ssize(entries))
    entries.resize(static_cast<std::size_t>(*top));
  entries.shrink_to_fit();
  return ranking;
}

void write_code(const Emitter& emitter, TuneResult& result) {
  std::vector<tune::Choice> choices;
  for (Ranking& ranking : result.rankings) {
    for (RankedCandidate& entry : ranking.entries)
      entry.code =
          emitter.emit({&choices.emplace_back(tune::Choice{ranking.query, entry.candidate}), 1});
  }
  for (std::size_t kernel = 0; result.cover && kernel < result.cover->kernels.size(); ++kernel) {
    const auto& chosen = result.cover->choices;
    const auto user = std::ranges::find_if(
        chosen, [&](const auto& choice) { return choice && choice->index == kernel; });
    if (user == chosen.end()) continue;
    choices.push_back({result.calls[static_cast<std::size_t>(user - chosen.begin())].query,
                       result.cover->kernels[kernel]});
  }
  result.code = emitter.emit(choices);
}

bool ranks_unmeasured_collectives(const TuneResult& result) {
  const auto is_unmeasured = [](const RankedCandidate& entry) {
    return tune::is_collective(entry.candidate) &&
           entry.ranked.prediction.basis != Basis::calibrated;
  };
  return (result.cover && std::ranges::any_of(result.cover->kernels, tune::is_collective)) ||
         std::ranges::any_of(result.rankings, [&](const Ranking& ranking) {
           return std::ranges::any_of(ranking.entries, is_unmeasured);
         });
}

}  // namespace

TuneResult Session::tune(const TuneRequest& request) {
  check_combination(request);
  ReadOptions options = app::read_options(request.settings, *this);
  options.operations = {.columns = options.operations.columns};
  tune::SpaceOptions space{families_of(request), request.is_wide, named_kernels(request.settings)};
  if (space.own.size() > 1) {
    // The first name gives the dtype and layout, but must not hold the others to its tile.
    QuerySettings unnamed = request.settings;
    unnamed.kernel.reset();
    options.defaults.kernel = app::read_options(unnamed, *this).defaults.kernel;
  }
  TuneResult result{
      calls_of(request, *this, options, space.families == std::vector<std::string>{"tiled"})};
  if (request.candidates) {
    Query usual = options.defaults;
    usual.device = result.calls.front().query.device;
    usual.gemm.dtype = result.calls.front().query.gemm.dtype;
    const auto table =
        importers::ForeignFile(*request.candidates)
            .as_table_of_any({"kernel", "tile_m"}, m_catalogue,
                             {.device = usual.device, .warn = options.warn, .keeps_untimed = true},
                             TableReader::Names::usual);
    space.own = tune::read_candidates(*table, usual);
  }
  Predictor predictor(model());
  if (request.cover) {
    result.cover = choose_kernel_set(predictor, result.calls, space,
                                     static_cast<std::size_t>(*request.cover), request.objective);
    const auto unserved = std::ranges::count_if(result.cover->choices, std::logical_not());
    if (unserved > 0) {
      options.warn(
          fmt::format("{} shapes differ in dtype, layout or alignment from every kernel of the "
                      "set: raise --cover",
                      unserved));
    }
  }
  for (const auto& [query, count] : result.calls) {
    if (request.sweep) {
      std::vector<double> values(request.sweep_values.rbegin(), request.sweep_values.rend());
      if (values.empty()) values = usual_settings(query, *request.sweep);
      result.sweeps.push_back(
          sweep_settings(predictor, query, *request.sweep, values, request.max_slowdown_pct));
    } else if (request.advises) {
      result.advice.emplace_back(predictor.predict(query), tune::advise(predictor, query));
    } else if (!request.cover) {
      result.rankings.push_back(rank_one(request, m_options.listener, predictor, query, space));
    }
  }
  if (request.emit) write_code(kEmitters[static_cast<std::size_t>(*request.emit)], result);
  if (ranks_unmeasured_collectives(result))
    result.caveat =
        "the ranking of Hopper's and Blackwell's own CUTLASS kernels is unmeasured: time the first "
        "few, as with --emit profiler --top 5";
  app::tell_unused(*this, request, result);
  return result;
}

}  // namespace gemmcast
