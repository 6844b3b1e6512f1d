#include "plan_costs.hpp"

#include <fmt/format.h>

#include "gemmcast/error.hpp"
#include "ops/registry.hpp"

namespace gemmcast::system {

const Rates& PlanCosts::apply(Program& program, const Run& run,
                              std::optional<ServingEngine> engine) {
  // A long table must not fill the memory.
  constexpr std::size_t kMostRemembered = 50'000, kMostSetups = 256;
  if (m_costs.size() > kMostSetups || std::ranges::any_of(m_costs, [](const auto& entry) {
        return entry.second.size() > kMostRemembered;
      }))
    m_costs.clear();
  ModelCosts& costs =
      m_costs
          .try_emplace({run.device.get(), run.dtype, run.mode, run.power_limit_w, engine},
                       m_predictor, run, engine)
          .first->second;
  costs.apply(program);
  if (run.mode == Mode::train || program.exchanges.empty() || run.topology->name() != "nvswitch")
    return costs.rates();
  for (Exchange& exchange : program.exchanges) {
    if (exchange.is_all_to_all ||
        exchange.gpus > std::min<std::int64_t>(8, run.topology->gpus_per_node()))
      continue;
    Query query{.device = run.device, .engine = engine.value_or(ServingEngine::vllm)};
    query.operation = ops::read_operation({{"op", "all_reduce"},
                                           {"gpus", std::to_string(exchange.gpus)},
                                           {"bytes", std::to_string(whole(exchange.bytes))}},
                                          query);
    exchange.model_ms = m_predictor.predict(query).runtime_ms;
  }
  return costs.rates();
}

Run run_on(const Machine& machine, Dtype dtype, std::int64_t gpus, std::int64_t tensor,
           std::int64_t pipeline) {
  validate(Query{{.dtype = dtype}, machine.device, {}, Regime::cold, machine.power_limit_w});
  return {.device = machine.device,
          .dtype = dtype,
          .stack = Stack::compiled,
          .fuses_attention = true,
          .optimizer = Optimizer::adam,
          .power_limit_w = machine.power_limit_w,
          .gpus = gpus,
          .tensor = tensor,
          .pipeline = pipeline,
          .topology = machine.topology};
}

const Software& plain_software() {
  static const Software software = [] {
    Software plain = starting_software();
    plain.compiled.dequantize_cost = 1;
    // Links through the host were timed in networks alone.
    plain.server = built_in_software().server;
    return plain;
  }();
  return software;
}

Dtype usual_model_dtype(const Device& device) {
  return device.peak_tflops(Dtype::bf16) ? Dtype::bf16 : usual_dtype(device);
}

std::vector<std::int64_t> choices(std::optional<std::int64_t> given, std::int64_t most,
                                  std::int64_t multiple) {
  if (given) return {*given};
  std::vector<std::int64_t> values{1};
  for (std::int64_t value = 2; value <= most; ++value) {
    if ((value & (value - 1)) == 0 || multiple % value == 0) values.push_back(value);
  }
  return values;
}

bool has_experts(const workload::Workload& workload) {
  return std::ranges::count(workload.operations, workload::Part::experts,
                            &workload::Operation::part) > 0;
}

void check_sizes(std::initializer_list<std::pair<std::string_view, double>> sizes) {
  constexpr double kMost = 0x1p24;
  for (const auto& [name, size] : sizes) {
    if (!(size >= 1 && size <= kMost))
      throw InputError(fmt::format("{} must be from 1 to {:.0f}, not {:g}", name, kMost, size));
  }
}

}  // namespace gemmcast::system
