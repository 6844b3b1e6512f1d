// The columns of networks and comparisons.

#include <fmt/format.h>

#include "cluster/fabric.hpp"
#include "learn/family.hpp"
#include "power_records.hpp"

namespace gemmcast::app {
namespace {

Cell whole_cell(double value) {
  return value < 9e18 ? Cell{static_cast<std::int64_t>(value)} : Cell{value};
}

Record expectation_record(const Expectation& one) {
  return Record()
      .add("benchmark", cell_of(one.benchmark))
      .add("description", cell_of(one.description))
      .add("device", one.device ? Cell{one.device->name} : Cell{})
      .add("gpus", count_cell(one.gpus))
      .add("unit", cell_of(one.unit))
      .add("measured", one.measured)
      .add("stderr", cell_of(one.standard_error))
      .add("expected", cell_of(one.expected))
      .add("expected_lo", one.interval ? Cell{one.interval->low} : Cell{})
      .add("expected_hi", one.interval ? Cell{one.interval->high} : Cell{})
      .add("measured_over_expected", one.expected ? Cell{one.measured / *one.expected} : Cell{})
      .add("within_interval", one.interval ? Cell{one.interval->contains(one.measured)} : Cell{})
      .add("remark", cell_of(one.remark));
}

Record kernel_record(const Contender& one) {
  const auto& [query, explanation] = std::get<Predicted>(one.answer);
  Record record;
  add_query(record, query, "");
  if (!record.number("gpus")) record.add("gpus", one.gpus);
  add_prediction(record, explanation.prediction);
  const double bytes = learn::family_of(query).footprint_bytes(query);
  return record.add("memory_gb", bytes > 0 ? Cell{bytes * 0x1p-30} : Cell{}).add("fits", one.fits);
}

}  // namespace

Record record_of(const workload::Workload& workload, const NetworkRun& result) {
  const NetworkJob& job = result.job;
  const NetworkPrediction& answer = result.prediction;
  Record record;
  record.add("network", workload.name)
      .add("device", job.device().name)
      .add("mode", job.mode == Mode::train ? "train" : "infer");
  record.add("dtype", cell_of(to_string(job.dtype)))
      .add("stack", job.stack == Stack::eager ? "eager" : "compiled")
      .add("batch", job.batch);
  record.add("seq", count_cell(job.sequence))
      .add("gpus", job.layout.gpus)
      .add("tensor_parallel", job.layout.tensor)
      .add("pipeline_parallel", job.layout.pipeline)
      .add("jobs", job.jobs);
  record.add("link", job.layout.gpus > 1 ? Cell{job.cluster.fabric->name()} : Cell{});
  add_board_settings(record, job.cluster);
  record.add("parameters", answer.linpack_order ? Cell{} : whole_cell(answer.parameters))
      .add("forward_macs", whole_cell(answer.forward_macs));
  record.add("pred_step_ms", answer.step.total_ms())
      .add("pred_step_lo_ms", answer.step_interval_ms.low)
      .add("pred_step_hi_ms", answer.step_interval_ms.high);
  record.add("pred_samples_per_s", answer.samples_per_s)
      .add("pred_power_w", cell_of(answer.power_w))
      .add("pred_energy_j", cell_of(answer.energy_j));
  add_gpu_power(record, answer.gpu_power);
  record.add("pred_tflops", answer.tflops)
      .add("pred_peak_share", answer.peak_share)
      .add("pred_busy_share", answer.busy_share);
  record.add("memory_gb", answer.memory_bytes * 0x1p-30)
      .add("fits", answer.fits)
      .add("basis", cell_of(to_string(answer.basis)));
  record.add("power_basis", answer.power_w ? cell_of(to_string(answer.power_basis)) : Cell{});
  record.add("pred_compute_ms", answer.step.compute_ms())
      .add("pred_host_wait_ms", answer.step.host_ms)
      .add("pred_communication_ms", answer.step.communication_ms)
      .add("pred_idle_ms", answer.step.idle_ms);

  record.add("pred_speedup", result.speed_up)
      .add("pred_efficiency", result.speed_up / static_cast<double>(job.layout.gpus));
  if (answer.linpack_order)
    record.add("order", *answer.linpack_order).add("pred_gflops", 1e3 * answer.tflops);
  if (const auto& generation = answer.generation) {
    record.add("new_tokens", job.new_tokens)
        .add("pred_first_token_ms", generation->first_token_ms)
        .add("pred_decode_ms", generation->decode_ms);
    record.add("pred_decode_tokens_per_s", generation->decode_tokens_per_s)
        .add("pred_tokens_per_s", generation->tokens_per_s);
    record.add("pred_joules_per_token", cell_of(generation->joules_per_token));
    const std::optional<GpuPower>& each = generation->gpu_power;
    record.add("pred_generation_power_w",
               each ? Cell{static_cast<double>(job.layout.gpus) * each->mean_w} : Cell{});
    add_gpu_power(record, each, "pred_generation_");
  }
  if (job.jobs > 1) record.add("jobs_basis", "estimate");
  record.add("uncosted", cell_of(fmt::format("{}", fmt::join(workload.uncosted(), "; "))));
  record.add("approximated", cell_of(fmt::format("{}", fmt::join(workload.approximations, "; "))));
  return record;
}

Records layer_records(const NetworkRun& answer, std::size_t most) {
  Records records;
  for (const LayerCost& cost :
       std::span(answer.layers).first(std::min(most, answer.layers.size()))) {
    records.emplace_back()
        .add("layer", cost.name)
        .add("count", cost.count)
        .add("pred_ms", cost.time_ms)
        .add("share_pct", 100 * cost.share)
        .add("gemm", cost.gemm ? Cell{shape_text(*cost.gemm)} : Cell{})
        .add("advice", cost.padding ? Cell{fmt::format("{}: {:.2f}x", cost.padding->change,
                                                       cost.padding->gain)}
                                    : Cell{});
  }
  return records;
}

Records link_records(const NetworkJob& job) {
  constexpr std::int64_t kMostShown = 16;
  const Fabric& fabric = *job.cluster.fabric;
  const std::int64_t shown = std::min(
      job.layout.gpus > 1 ? job.layout.gpus : std::max<std::int64_t>(2, fabric.gpus_per_node()),
      kMostShown);
  Records records;
  for (std::int64_t from = 0; from < shown; ++from) {
    for (std::int64_t to = 0; to < shown; ++to) {
      if (from == to) continue;
      records.emplace_back()
          .add("gpu_from", from)
          .add("gpu_to", to)
          .add("link", cell_of(fabric.between(from, to).type))
          .add("bandwidth_gb_s", fabric.between(from, to).link.gb_s)
          .add("latency_us", fabric.between(from, to).link.latency_us);
    }
  }
  return records;
}

Records records_of(const NetworkRequest& request, const NetworkResult& result) {
  Records records;
  if (request.part == NetworkRequest::Part::links) return link_records(result.runs.back().job);
  if (request.part == NetworkRequest::Part::limits)
    return limit_records(result.limits,
                         [&](const NetworkRun& run) { return record_of(result.workload, run); });
  for (const NetworkRun& answer : result.runs) {
    const NetworkJob& job = answer.job;
    if (request.part == NetworkRequest::Part::layers) {
      for (const Record& layer : layer_records(answer, SIZE_MAX)) {
        add_board_settings(
            records.emplace_back(layer).add("batch", job.batch).add("gpus", job.layout.gpus),
            job.cluster);
      }
      continue;
    }
    Record& record = records.emplace_back(record_of(result.workload, answer));
    record.details.push_back(table_of("layers", layer_records(answer, 5)));
    if (job.layout.gpus > 1) record.details.push_back(table_of("links", link_records(job)));
  }
  return records;
}

Records records_of(const CompareResult& result) {
  Records records;
  for (const Expectation& one : result.expectations) records.push_back(expectation_record(one));
  for (const Contender& one : result.contenders) {
    records
        .emplace_back(result.workload
                          ? record_of(*result.workload, std::get<NetworkRun>(one.answer))
                          : kernel_record(one))
        .add("throughput_unit", result.throughput_unit)
        .add("throughput", one.throughput)
        .add("throughput_lo", one.throughput_interval.low)
        .add("throughput_hi", one.throughput_interval.high)
        .add("throughput_per_w", cell_of(one.throughput_per_w))
        .add("cost_per_run_usd", cell_of(one.usd_per_run))
        .add("throughput_per_usd", cell_of(one.throughput_per_usd))
        .add("share_of_best", one.share_of_best)
        .add("within_interval_of_best", one.is_within_interval_of_best);
    add_bill(records.back(), one.bill);
  }
  return records;
}

}  // namespace gemmcast::app
