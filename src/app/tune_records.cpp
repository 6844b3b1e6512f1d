#include "ops/gemm/tiling.hpp"
#include "power_records.hpp"
#include "tune/candidates.hpp"

namespace gemmcast::app {
namespace {

void add_occupancy(Record& record, const Query& query) {
  if (query.device->is_cpu() || !query.kernel.has_tile()) {
    for (const char* name : {"smem_bytes", "blocks_per_sm", "occupancy", "occupancy_limiter"})
      record.add(name, {});
    return;
  }
  const physics::Tile tile = physics::given_tile(query);
  record.add("smem_bytes", static_cast<std::int64_t>(tile.block.smem_bytes))
      .add("blocks_per_sm", std::int64_t{tile.occupancy.blocks_per_sm});
  record.add("occupancy", tile.occupancy.warp_share)
      .add("occupancy_limiter", cell_of(to_string(tile.occupancy.limiter)));
}

void add_candidate(Record& record, const Query& query, const tune::Candidate& candidate,
                   const Prediction& prediction) {
  const Query run = tune::with_candidate(query, candidate);
  add_query(record, run, candidate.label);
  if (!record.cell("p_warps").index() && !query.device->is_cpu()) record.add("p_warps", {});
  add_prediction(record, prediction);
  record.add("alignment", candidate.kernel.family == "cutlass"
                              ? Cell{std::int64_t{candidate.alignment}}
                              : Cell{});
  add_occupancy(record, run);
}

void add_ranking(Records& records, const TuneRequest& request, const Ranking& ranking) {
  std::int64_t rank = 0;
  for (const RankedCandidate& entry : ranking.entries) {
    Record& record = records.emplace_back().add("rank", ++rank);
    add_candidate(record, ranking.query, entry.candidate, entry.ranked.prediction);
    record.add("gain_over_default", entry.gain_over_default)
        .add("pareto", std::int64_t{entry.ranked.is_pareto});
    if (request.verify)
      record.add("runtime_ms", cell_of(entry.runtime_ms)).add("power_w", cell_of(entry.power_w));
    if (request.emit) record.add("code", entry.code);
  }
}

/// In order of size.
void add_tile_study(Records& records, const Ranking& ranking) {
  const std::size_t first = records.size();
  records.resize(first + ranking.entries.size());
  std::int64_t rank = 0;
  for (const auto& [candidate, ranked, gain, runtime_ms, power_w, code] : ranking.entries) {
    const Query run = with_candidate(ranking.query, candidate);
    Record& record = records[first + ranked.index].add("rank", ++rank);
    add_query(record, run, "tiled");
    add_prediction(record, ranked.prediction);
    add_occupancy(record, run);
    record.add("time_over_best",
               ranked.prediction.runtime_ms / ranking.entries.front().ranked.prediction.runtime_ms);
  }
}

void add_covered_call(Record& record, const tune::Call& call, const tune::KernelSet& set,
                      const std::optional<tune::Ranked>& choice) {
  record.add("rank", choice ? cell_of(choice->index + 1) : Cell{})
      .add("shape", shape_text(call.query.gemm))
      .add("count", call.count);
  if (!choice) return add_query(record, call.query, "");
  add_candidate(record, call.query, set.kernels[choice->index], choice->prediction);
  record.add("set_share_of_best", set.share_of_best);
}

void add_setting(Record& record, const tune::Setting& setting, std::string_view label) {
  add_query(record, setting.query, label);
  add_prediction(record, setting.prediction);
  add_tradeoff(record, setting.tradeoff);
}

void add_advice(Record& record, Query query, const tune::Advice& advice, std::string_view label) {
  record.add("shape", shape_text(query.gemm))
      .add("change", advice.change)
      .add("gain", advice.gain)
      .add("reason", advice.reason)
      .add("keeps_result", std::int64_t{advice.is_padding});
  query.gemm = advice.gemm;
  add_query(record, query, label);
  add_prediction(record, advice.prediction);
}

}  // namespace

Records records_of(const TuneRequest& request, const TuneResult& result) {
  const std::string label = request.settings.kernel.value_or("");
  Records records;
  for (std::size_t at = 0; at < result.calls.size(); ++at) {
    const tune::Call& call = result.calls[at];
    if (result.cover) {
      add_covered_call(records.emplace_back(), call, *result.cover, result.cover->choices[at]);
    } else if (request.sweep) {
      for (const tune::Setting& setting : result.sweeps[at])
        add_setting(records.emplace_back(), setting, label);
    } else if (request.advises) {
      for (const tune::Advice& advice : result.advice[at].second)
        add_advice(records.emplace_back(), call.query, advice, label);
    } else if (request.studies_tiles) {
      add_tile_study(records, result.rankings[at]);
    } else {
      add_ranking(records, request, result.rankings[at]);
    }
  }
  return records;
}

}  // namespace gemmcast::app
