// The columns of plans.

#include <fmt/format.h>

#include "plans.hpp"
#include "power/bill.hpp"
#include "power_records.hpp"
#include "program/framework.hpp"
#include "program/placement.hpp"
#include "serving/serving.hpp"
#include "training/training.hpp"

namespace gemmcast::app {
namespace {

Cell scaled(std::optional<double> value, double factor) {
  return value ? Cell{*value * factor} : Cell{};
}

/// A whole number stays one.
Cell amount(std::optional<double> value) {
  return value && *value == std::floor(*value) && *value < 1e18
             ? Cell{static_cast<std::int64_t>(*value)}
             : cell_of(value);
}

std::string name_of(auto value, std::initializer_list<const char*> names) {
  return std::data(names)[static_cast<std::size_t>(value)];
}

/// The narrowest that any layer is stored in.
Cell weights_of(const workload::Workload& workload) {
  if (!workload.checkpoint.gguf_type.empty()) return workload.checkpoint.gguf_type;
  Gemm narrowest{.weights = Weights::bf16};
  for (const workload::Operation& operation : workload.operations) {
    if (Gemm{.weights = operation.weights}.weight_bytes() < narrowest.weight_bytes())
      narrowest.weights = operation.weights;
  }
  return cell_of(to_string(narrowest.weights.value()));
}

void add_parts(Record& record, const StepTime& step, const Memory& memory, bool trains) {
  for (const auto& [name, time_ms] : {std::pair{"gemm", step.gemm_ms},
                                      {"attention", step.attention_ms},
                                      {"experts", step.experts_ms},
                                      {"other", step.other_ms},
                                      {"communication", step.communication_ms},
                                      {"host", step.host_ms}})
    record.add(fmt::format("pred_step_{}_ms", name), time_ms);
  if (trains)
    record.add("pred_step_optimizer_ms", step.optimizer_ms).add("pred_step_idle_ms", step.idle_ms);
  const auto add = [&](std::string_view name, double bytes) {
    record.add(fmt::format("pred_memory_{}_gib", name), bytes * 0x1p-30);
  };
  add("weights", memory.weights_bytes);
  add("activations", memory.activations_bytes);
  add("reserve", memory.reserve_bytes);
  if (!trains) return add("cache", memory.cache_bytes);
  add("gradients", memory.gradients_bytes);
  add("optimizer", memory.optimizer_bytes);
  add("logits", memory.logits_bytes);
  add("buffers", memory.buffers_bytes);
}

/// A log's rate is that of all replicas, and any other is of one.
double rate_replicas(const Serving& s) { return s.traffic ? real(s.replicas) : 1; }

void add_load(Record& record, const Serving& s) {
  const Traffic::Facts lengths = lengths_of(s);
  const bool is_drawn = s.rate_per_s && !s.traffic;
  record.add("traffic", s.traffic ? cell_of(s.traffic->name()) : Cell{})
      .add("input_tokens", amount(s.input_tokens))
      .add("output_tokens", amount(s.output_tokens))
      .add("input_spread", amount(lengths.input_spread))
      .add("output_spread", amount(lengths.output_spread))
      .add("concurrency", amount(s.concurrency))
      .add("rate", scaled(s.rate_per_s, rate_replicas(s)))
      .add("arrivals", is_drawn ? Cell{name_of(s.arrivals, {"poisson", "even"})} : Cell{})
      .add("requests", count_cell(s.requests));
}

/// What no measurement checks.
std::string_view unchecked_of(const Serving& s) {
  return s.traffic && s.traffic->block_tokens() > 0 ? "the prefix cache's evictions" : "";
}

std::string_view load_note_of(const Serving& s) {
  const Traffic::Facts lengths = lengths_of(s);
  return s.traffic || lengths.input_spread + lengths.output_spread > 0 ||
                 s.batching != Batching::continuous
             ? ""
             : "All requests have the same lengths here, and real traffic has longer tails: try "
               "--traffic with your log, or with chat.";
}

Records timeline_records(const std::vector<ServingMoment>& timeline) {
  Records records;
  for (const ServingMoment& moment : timeline) {
    records.emplace_back()
        .add("time_s", moment.time_s)
        .add("pred_waiting_requests", amount(moment.waiting))
        .add("pred_running_requests", amount(moment.running))
        .add("pred_cache_share", moment.cache_share);
  }
  return records;
}

void add_notes(Record& record, const workload::Workload& workload) {
  record.add("approximated", cell_of(fmt::format("{}", fmt::join(workload.approximations, "; "))));
}

Record option_record(const auto& option, const workload::Workload& workload,
                     const PlanSettings& settings) {
  Record record = record_of(option, &workload);
  // Its path or name reads back as the same model; pasted text is too long for a cell.
  if (!settings.config.value().starts_with('{')) record.cells.front().second = *settings.config;
  return record;
}

Records ranked(Records records) {
  for (std::size_t rank = 0; Record & record : records) record.add("rank", cell_of(++rank));
  return records;
}

Records option_records(const auto& options, const auto& result, const PlanSettings& settings) {
  Records records;
  for (const auto& option : options)
    records.push_back(option_record(option, result.workload, settings));
  return ranked(std::move(records));
}

Records limit_option_records(const auto& result, const PlanSettings& settings) {
  return ranked(limit_records(result.choice.limits, [&](const auto& option) {
    return option_record(option, result.workload, settings);
  }));
}

/// The first plan has the advice on its power limit.
Records plan_records(const auto& result, const PlanSettings& settings) {
  Records records = option_records(result.choice.options, result, settings);
  add_limit_advice(records.front(), limit_option_records(result, settings));
  return records;
}

}  // namespace

void add_launch(Record& record, const Launch& launch) {
  record.add("launch", cell_of(launch.command))
      .add("launch_other_nodes", cell_of(launch.other_nodes))
      .add("launch_power_limit", cell_of(launch.power_limit))
      .add("launch_notes", cell_of(fmt::format("{}", fmt::join(launch.notes, " "))));
}

Record record_of(const ServingOption& option, const workload::Workload* workload) {
  const auto& [s, p, binds] = option;
  Record record;
  if (workload != nullptr) {
    const std::optional<ServingEngine> engine = engine_of(*workload, s);
    record.add("config", workload->name)
        .add("device", s.cluster.device->name)
        .add("engine", engine ? cell_of(to_string(*engine)) : Cell{})
        .add("engine_version", cell_of(p.start.engine_version))
        .add("weights", weights_of(*workload))
        .add("kv_dtype", cell_of(to_string(kv_dtype_of(*workload, s))))
        .add("gpus", s.layout.gpus)
        .add("tensor", s.layout.tensor)
        .add("pipeline", s.layout.pipeline)
        .add("expert", s.layout.expert)
        .add("attention_data", s.layout.attention_data)
        .add("batching", name_of(s.batching, {"continuous", "static", "offline"}));
    add_load(record, s);
    add_board_settings(record, s.cluster);
    record.add("max_batch", p.start.max_batch)
        .add("chunk_tokens", p.start.chunk_tokens)
        .add("max_length", p.start.max_length)
        .add("memory_fraction", p.start.memory_fraction)
        .add("prefix_hit_rate", s.prefix_hit_share > 0 ? Cell{s.prefix_hit_share} : Cell{})
        .add("draft_tokens", count_cell(s.draft_tokens))
        .add("acceptance_rate", s.draft_tokens ? Cell{s.acceptance_share} : Cell{})
        .add("disaggregated", s.is_disaggregated);
    const std::optional<PrefillPool>& pool = p.prefill_pool;
    record.add("prefill_gpus", pool ? amount(pool->gpus) : Cell{})
        .add("prefill_tensor", pool ? Cell{pool->layout.tensor} : Cell{})
        .add("prefill_attention_data", pool ? Cell{pool->layout.attention_data} : Cell{});
  }
  record.add("pred_ttft_ms", p.ttft.mean_ms)
      .add("pred_tpot_ms", p.tpot.mean_ms)
      .add("pred_tpot_lo_ms", p.tpot_interval_ms.low)
      .add("pred_tpot_hi_ms", p.tpot_interval_ms.high)
      .add("pred_output_tokens_per_s", p.output_tokens_per_s);
  add_gpu_power(record, p.gpu_power);
  record.add("pred_memory_gib", p.memory.total_bytes() * 0x1p-30)
      .add("pred_fits", p.fits)
      .add("pred_cache_tokens", amount(p.start.cache_tokens))
      .add("pred_ttft_p50_ms", p.ttft.p50_ms)
      .add("pred_ttft_p99_ms", p.ttft.p99_ms)
      .add("pred_tpot_p50_ms", p.tpot.p50_ms)
      .add("pred_tpot_p99_ms", p.tpot.p99_ms)
      .add("pred_met_share", cell_of(p.met_share))
      .add("pred_max_rate", scaled(p.max_rate_per_s, rate_replicas(s)))
      .add("pred_user_tokens_per_s", 1e3 / p.tpot.mean_ms)
      .add("pred_gpu_tokens_per_s", option.tokens_per_gpu_s())
      .add("pred_j_per_million_tokens", scaled(p.joules_per_token, 1e6))
      .add("pred_usd_per_million_tokens", cell_of(option.usd_per_million_tokens()))
      .add("pred_batch", p.batch)
      .add("pred_cache_sequences", amount(p.cache_sequences))
      .add("pred_prefill_share", p.prefill_share)
      .add("pred_prefill_gpus", p.prefill_pool ? Cell{p.prefill_pool->gpus} : Cell{})
      .add("pred_prefill_busy_share", p.prefill_pool ? Cell{p.prefill_pool->busy_share} : Cell{})
      .add("pred_prefix_hit_rate", p.prefix_hit_share)
      .add("pred_preemptions_per_request", p.preemptions_per_request)
      .add("pred_overloaded", p.is_overloaded)
      .add("basis", cell_of(to_string(p.basis)))
      .add("estimated", cell_of(unchecked_of(s)))
      .add("load_note", cell_of(load_note_of(s)));
  add_parts(record, p.step, p.memory, false);
  const Bill bill = option.bill();
  record.add("pred_co2_kg_per_million_tokens",
             scaled(bill.co2_kg, option.gpu_hours_per_million_tokens()));
  add_bill(record, bill, s.rate_per_s ? option.total_gpus() : option.replica_gpus());
  if (workload == nullptr) return record;
  record.add("replicas", s.replicas)
      .add("total_gpus", amount(option.total_gpus()))
      .add("meets_goal", binds.empty())
      .add("bound_by", cell_of(binds));
  add_launch(record, engines::launch_of(*workload, option));
  add_notes(record, *workload);
  return record;
}

Record record_of(const TrainingOption& option, const workload::Workload* workload) {
  const auto& [t, p] = option;
  Record record;
  if (workload != nullptr) {
    record.add("config", workload->name)
        .add("device", t.cluster.device->name)
        .add("framework", cell_of(t.framework))
        .add("dtype", cell_of(to_string(t.dtype)))
        .add("weights", t.lora_rank ? weights_of(*workload) : Cell{})
        .add("gpus", t.layout.gpus)
        .add("gpus_per_node", t.cluster.fabric->gpus_per_node())
        .add("tensor", t.layout.tensor)
        .add("pipeline", t.layout.pipeline)
        .add("context", t.layout.context)
        .add("expert", t.layout.expert)
        .add("virtual_stages", t.layout.virtual_stages)
        .add("sequence_parallel", std::int64_t{t.layout.is_sequence_parallel})
        .add("shard", name_of(t.layout.sharding, {"none", "optimizer", "gradients", "full"}))
        .add("recompute", name_of(t.recompute, {"none", "selective", "full"}))
        .add("lora_rank", count_cell(t.lora_rank))
        .add("lora_targets",
             t.lora_rank ? Cell{name_of(t.lora_targets, {"all", "attention", "qkv", "qv", "mlp"})}
                         : Cell{})
        .add("optimizer", name_of(optimizer_of(*workload, t),
                                  {"none", "sgd", "adam", "adam-8bit", "adafactor", "muon"}))
        .add("optimizer_dtype", cell_of(to_string(t.optimizer_dtype)))
        .add("fused_loss", std::int64_t{fuses_loss(*workload, t)})
        .add("offload", name_of(t.offload, {"none", "optimizer", "weights"}))
        .add("sequence", t.sequence)
        .add("micro_batch", t.micro_batch)
        .add("global_batch", t.global_batch)
        .add("tokens", amount(t.tokens));
    add_board_settings(record, t.cluster);
  }
  const std::optional<double> days = option.days();
  const Bill bill = option.bill();
  const double gpu_hours = 24 * real(t.layout.gpus) * days.value_or(0);
  record.add("pred_tokens_per_s", p.tokens_per_s)
      .add("pred_step_ms", p.step.total_ms())
      .add("pred_mfu", p.mfu);
  add_gpu_power(record, p.gpu_power);
  record.add("pred_memory_gib", p.memory.total_bytes() * 0x1p-30)
      .add("pred_fits", p.fits)
      .add("pred_memory_allocated_gib", p.memory.allocated_bytes() * 0x1p-30)
      .add("pred_memory_is_close", p.is_close)
      .add("pred_step_lo_ms", p.step_interval_ms.low)
      .add("pred_step_hi_ms", p.step_interval_ms.high)
      .add("pred_days", cell_of(days))
      .add("pred_gpu_hours", days ? Cell{gpu_hours} : Cell{})
      .add("pred_usd", days ? scaled(bill.usd, gpu_hours) : Cell{})
      .add("pred_mwh", days ? scaled(power::mean_w_of(p.gpu_power), gpu_hours * 1e-6) : Cell{})
      .add("pred_facility_mwh", days ? scaled(bill.facility_w, gpu_hours * 1e-6) : Cell{})
      .add("pred_electricity_usd", days ? scaled(bill.electricity_usd, gpu_hours) : Cell{})
      .add("pred_co2_kg", days ? scaled(bill.co2_kg, gpu_hours) : Cell{})
      .add("pred_j_per_million_tokens", scaled(p.joules_per_token, 1e6))
      .add("pred_usd_per_million_tokens", scaled(bill.usd, option.gpu_hours_per_million_tokens()))
      .add("basis", cell_of(to_string(p.basis)));
  add_parts(record, p.step, p.memory, true);
  add_bill(record, bill, real(t.layout.gpus));
  if (workload == nullptr) return record;
  const TrainingLaunch launch = p.fits ? launch_of(*workload, t) : TrainingLaunch{};
  record.add("launch", cell_of(launch.command))
      .add("launch_settings", cell_of(launch.settings))
      .add("launch_notes", cell_of(fmt::format("{}", fmt::join(launch.notes, " "))));
  add_notes(record, *workload);
  return record;
}

Records records_of(const ServingRequest& request, const ServingResult& result) {
  using enum ServingRequest::Part;
  if (request.part == timeline) return timeline_records(result.choice.timeline);
  if (request.part == load)
    return option_records(result.choice.load_curve, result, request.settings);
  if (request.part == front) return option_records(result.choice.front, result, request.settings);
  return request.part == limits ? limit_option_records(result, request.settings)
                                : plan_records(result, request.settings);
}

Records records_of(const TrainingRequest& request, const TrainingResult& result) {
  using enum TrainingRequest::Part;
  if (request.part == scaling) return option_records(result.scaling, result, request.settings);
  if (request.part == limits) return limit_option_records(result, request.settings);
  Records records = plan_records(result, request.settings);
  records.front().add("advice", cell_of(fmt::format("{}", fmt::join(result.choice.advice, "; "))));
  Table remedies{"remedies", {"flags", "gpus", "pred_memory_gib", "pred_tokens_per_s"}, {}};
  for (const auto& [flags, option] : result.choice.remedies) {
    remedies.rows.push_back({flags, option.training.layout.gpus,
                             option.prediction.memory.total_bytes() * 0x1p-30,
                             option.prediction.tokens_per_s});
  }
  if (!remedies.rows.empty()) records.front().details.push_back(std::move(remedies));
  return records;
}

}  // namespace gemmcast::app
