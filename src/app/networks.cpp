#include "networks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "core/text.hpp"
#include "data/json_value.hpp"
#include "gemmcast/error.hpp"
#include "gemmcast/system/fitting.hpp"
#include "support.hpp"
#include "tune/advice.hpp"
#include "unused.hpp"

namespace gemmcast {
namespace app {
namespace {

/// Each row is a GEMM of the whole step, as a log has it, with its own type if it states one.
workload::Workload workload_of_calls(importers::ForeignFile& file, const Session& session) {
  const ReadOptions options{.defaults = {.device = session.catalogue().find("b200").device},
                            .on_default_device = true,
                            .warn = session.options().listener.warn,
                            .note = session.options().listener.note};
  const auto table =
      file.as_table({"m", "n", "k"}, session.catalogue(), importers::import_options_of(options));
  QueryReader reader(*table, session.catalogue(), options);
  workload::Workload workload{file.name()};
  bool was_told = false;
  while (table->next()) {
    if (skips_other_operation(*table, options, was_told)) continue;
    if (workload.operations.size() == 100'000)
      table->fail("a workload may have up to 100,000 operations");
    const Gemm gemm = reader.read().gemm;
    workload.operations.push_back(
        {shape_text(gemm),
         workload::MatMul{gemm.m, gemm.n, gemm.k, gemm.batch > 1 ? gemm.batch : 0},
         table->count(table->column("count")).value_or(1)});
    workload.operations.back().weights = gemm.weights;
    if (!table->text(table->column("dtype")).empty()) workload.operations.back().dtype = gemm.dtype;
  }
  return workload;
}

/// As in `meta-llama/Llama-3.1-8B-Instruct`.
std::optional<workload::Workload> built_in_of_hub_name(const std::string& name,
                                                       std::optional<std::int64_t> image_size,
                                                       const Listener& listener) {
  if (std::ranges::count(name, '/') != 1 || name.starts_with('.') || name.starts_with('/'))
    return std::nullopt;
  std::string own = to_lower(name.substr(name.find('/') + 1));
  for (const std::string_view suffix : {"-hf", "-instruct", "-chat"}) {
    if (own.ends_with(suffix)) own.resize(own.size() - suffix.size());
  }
  if (own.starts_with("meta-")) own.erase(0, own.find('-') + 1);
  auto workload = workload::find_built_in(own, image_size);
  if (workload)
    listener.note(fmt::format("taking {} to mean the built-in {}", quote(name), workload->name));
  return workload;
}

}  // namespace

Networks::Networks(const NetworkSettings& settings, const Session& session)
    : predictor(session.model()),
      software(!settings.constants                ? system::built_in_software()
               : settings.constants == "starting" ? system::starting_software()
                                                  : system::read_software(*settings.constants)),
      m_settings(settings),
      m_session(session) {
  if (settings.power_limits.size() > 32) throw InputError("--power-limit may give up to 32 limits");
  if (std::max<std::size_t>(1, settings.batches.size()) *
          std::max<std::size_t>(1, settings.gpus.size()) >
      256)
    throw InputError("--batch and --gpus may give up to 256 runs");
}

workload::Workload Networks::load(const std::string& name) const {
  const bool may_read_files = m_session.options().may_read_files;
  const std::optional<std::int64_t> image_size = m_settings.image_size;
  std::optional<workload::Workload> workload = workload::find_built_in(name, image_size);
  if (!workload && name.starts_with('{')) workload = workload::parse_workload("the workload", name);
  std::error_code ignored;
  if (!workload && may_read_files && std::filesystem::is_directory(name, ignored))
    return load(std::filesystem::path(name) / "config.json");
  const bool exists = may_read_files && std::filesystem::exists(name, ignored);
  if (!workload && !exists)
    workload = built_in_of_hub_name(name, image_size, m_session.options().listener);
  if (!workload && may_read_files && (names_a_file(name) || name.ends_with(".json"))) {
    if (image_size)
      throw InputError("--image-size is for built-in networks: a file has its own sizes");
    auto source = std::make_unique<TextSource>(name);
    const std::string_view start = trim(source->peek(4096));
    const bool is_json =
        (start.starts_with('{') || start.starts_with('/') || name.ends_with(".json")) &&
        !starts_json_rows(start);
    importers::ForeignFile file(std::move(source));
    workload = is_json && !file.is_trace() ? workload::parse_workload(file.name(), file.as_text())
                                           : workload_of_calls(file, m_session);
  }
  if (!workload)
    throw InputError(
        fmt::format("unknown network {}: give a workload file, a config.json, or one of {}",
                    quote(name), fmt::join(workload::built_in_names(), ", ")));
  if (m_settings.linpack_order) {
    if (!workload->linpack_order) throw InputError("--order is for hpl");
    workload->linpack_order = std::min<std::int64_t>(*m_settings.linpack_order, 1'000'000'000);
  }
  return m_settings.weights ? with_weights(std::move(*workload), *m_settings.weights)
                            : std::move(*workload);
}

void Networks::warn_of_uncosted(const workload::Workload& workload) const {
  if (const std::vector<std::string> names = workload.uncosted(); !names.empty()) {
    m_session.options().listener.warn(
        fmt::format("not costed, so the time is too short by them: {}", fmt::join(names, ", ")));
  }
  for (const std::string& approximation : workload.approximations)
    m_session.options().listener.note(approximation);
}

std::shared_ptr<const system::Topology> Networks::topology(
    const std::shared_ptr<const Device>& device) const {
  std::string preset = "auto";
  std::vector<std::string> files;
  for (const std::string& link : m_settings.links)
    (file_of(link, m_session) ? files.emplace_back() : preset) = link;
  auto topology = std::make_shared<system::Topology>(preset, *device);
  for (const std::string& path : files) {
    topology->learn_from(*importers::ForeignFile(path).as_table(
        {}, m_session.catalogue(), {.device = device, .warn = m_session.options().listener.warn}));
  }
  if (m_settings.node_gpus) topology->set_gpus_per_node(*m_settings.node_gpus);
  if (m_settings.network_gbps) topology->set_network_gb_s(*m_settings.network_gbps / 8);
  return topology;
}

std::vector<std::optional<double>> power_limits_w(const std::vector<PowerLimit>& limits,
                                                  const Device& device) {
  std::vector<std::optional<double>> limits_w;
  limits_w.reserve(limits.size());
  for (const auto& [value, is_percent] : limits)
    limits_w.emplace_back(is_percent ? device.tdp_w * value / 100 : value);
  if (limits_w.empty()) limits_w.emplace_back();
  return limits_w;
}

void check_power_limit(const Device& device, std::optional<double> limit_w,
                       const Listener& listener) {
  validate_power_limit(device, limit_w);
  if (const auto warning = power_limit_warning(device, limit_w)) listener.warn(*warning);
}

std::vector<system::Machine> priced_and_limited(const std::vector<system::Machine>& plain,
                                                const std::vector<PowerLimit>& limits,
                                                const Prices& hourly_usd, Session& session) {
  constexpr std::size_t kMostMachines = 32;
  if (plain.size() * std::max<std::size_t>(1, limits.size()) > kMostMachines)
    throw InputError(
        fmt::format("the devices and --power-limit may give up to {} machines", kMostMachines));
  std::vector<system::Machine> machines;
  for (system::Machine machine : plain) {
    for (const auto& [name, usd] : hourly_usd) {
      const auto known = session.catalogue().find_known(name);
      if ((known ? known : session.device(name))->name == machine.device->name)
        machine.usd_per_gpu_hour = usd;
    }
    for (const std::optional<double>& limit_w : power_limits_w(limits, *machine.device))
      machines.emplace_back(machine).power_limit_w = limit_w;
  }
  return machines;
}

std::vector<system::Run> Networks::runs(const workload::Workload& workload,
                                        const std::shared_ptr<const Device>& device,
                                        std::optional<double> power_limit_w) const {
  const NetworkSettings& s = m_settings;
  if (s.layout && std::holds_alternative<Layout>(*s.layout))
    throw InputError("a network's --layout is nchw or nhwc");
  system::Run run{
      .device = device,
      .mode = s.mode,
      .dtype = s.dtype.value_or(usual_dtype(*device)),
      .sequence = s.sequence,
      .stack = s.stack,
      .is_channels_last = s.layout && std::get<ImageLayout>(*s.layout) == ImageLayout::nhwc,
      .fuses_attention = s.fuses_attention,
      .weight_bits = s.weight_bits,
      .optimizer = s.optimizer,
      .power_limit_w = power_limit_w,
      .topology = topology(device),
      .jobs = s.jobs.value_or(1)};
  run.new_tokens = s.new_tokens.value_or(run.new_tokens);
  std::vector<system::Run> runs;
  for (const std::int64_t batch : s.batches.empty() ? std::vector<std::int64_t>{1} : s.batches) {
    for (const std::int64_t gpus : s.gpus.empty() ? std::vector{s.split.least_gpus()} : s.gpus) {
      std::tie(run.batch, run.gpus) = std::tie(batch, gpus);
      runs.push_back(with_split(workload, run, s.split));
    }
  }
  return runs;
}

NetworkRun Networks::predict(const workload::Workload& workload, const system::Run& run,
                             std::size_t advised_layers) {
  const system::NetworkPlan plan(predictor, workload, run);
  NetworkRun answer{plan.run(), plan.predict(software), 1, plan.linpack_order()};
  if (run.gpus > 1) {
    system::Run alone = plan.run();
    alone.gpus = alone.tensor = alone.pipeline = 1;
    alone.microbatches.reset();
    const system::NetworkPrediction one =
        system::NetworkPlan(predictor, workload, alone).predict(software);
    answer.speed_up = answer.linpack_order ? answer.prediction.tflops / one.tflops
                                           : answer.prediction.samples_per_s / one.samples_per_s;
  }
  const std::vector<system::LayerCost> costs = plan.layers(software);
  double total_ms = 0;
  for (const system::LayerCost& cost : costs) total_ms += cost.time_ms;
  for (const system::LayerCost& cost : costs) {
    auto& layer = answer.layers.emplace_back(NetworkRun::Layer{cost, cost.time_ms / total_ms});
    if (!cost.gemm || answer.layers.size() > advised_layers || answer.linpack_order) continue;
    const auto found = tune::advise(predictor, {*cost.gemm, run.device, {}, Regime::cold});
    if (!found.empty() && found.front().is_padding) layer.padding = found.front();
  }
  return answer;
}

}  // namespace app

NetworkResult Session::network(const NetworkRequest& request) {
  using Part = NetworkRequest::Part;
  const std::shared_ptr<const Device> on = request.device ? device(*request.device) : nullptr;
  app::Networks networks(request.settings, *this);
  if (request.fit) {
    const auto observations =
        system::read_observations(*request.fit, networks.predictor, m_catalogue, on);
    if (observations.empty()) throw InputError(*request.fit + " has no timings");
    std::vector<const system::Observation*> all;
    all.reserve(observations.size());
    for (const system::Observation& observation : observations) all.push_back(&observation);
    return {.fitted = fit_software(all, networks.software)};
  }
  if (!request.network)
    throw InputError(fmt::format("give one network: a workload file, a config.json, or one of {}",
                                 fmt::join(workload::built_in_names(), ", ")));
  NetworkResult result{networks.load(*request.network)};
  if (request.part == Part::workload) return result;
  if (!on) throw InputError("--device is missing: 'gemmcast devices' lists them");
  if (request.part != Part::links) {
    networks.warn_of_uncosted(result.workload);
    app::tell_unused(m_options.listener, request.settings, result.workload);
  }
  for (const std::optional<double>& limit_w :
       app::power_limits_w(request.settings.power_limits, *on)) {
    app::check_power_limit(*on, limit_w, m_options.listener);
    for (const system::Run& run : networks.runs(result.workload, on, limit_w)) {
      result.runs.push_back(
          request.part == Part::links
              ? NetworkRun{run}
              : networks.predict(result.workload, run, request.part == Part::layers ? 10 : 5));
    }
  }
  return result;
}

}  // namespace gemmcast
