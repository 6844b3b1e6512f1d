#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "jobs.hpp"
#include "network/comparison.hpp"
#include "ops/registry.hpp"
#include "support.hpp"
#include "unused.hpp"

namespace gemmcast {
namespace {

std::vector<std::shared_ptr<const Device>> devices_to_compare(const CompareRequest& request,
                                                              Session& session) {
  if (request.devices.empty())
    throw InputError("--device is missing: give names between commas, or all");
  std::vector<std::shared_ptr<const Device>> devices;
  for (const std::string& name : request.devices) {
    if (to_lower(name) == "all") {
      std::ranges::copy_if(session.catalogue().devices(), std::back_inserter(devices),
                           [](const auto& device) { return !is_placeholder(*device); });
    } else if (auto device = session.device(name); std::ranges::count(devices, device) == 0) {
      devices.push_back(std::move(device));
    }
    if (devices.size() > 256) throw InputError("up to 256 devices can be compared");
  }
  return devices;
}

/// With the network's flags that are also its columns.
std::shared_ptr<const Operation> operation_of(const CompareRequest& request, const Query& like,
                                              std::int64_t gpus) {
  const NetworkSettings& settings = request.settings;
  const ClusterSettings& cluster = settings.cluster;
  Cells cells = request.operation;
  cells["gpus"] = std::to_string(gpus);
  if (settings.tensor) cells["tensor"] = std::to_string(*settings.tensor);
  if (settings.kv_dtype) cells["kv_dtype"] = to_string(*settings.kv_dtype);
  if (cluster.gpus_per_node) cells["node_gpus"] = std::to_string(*cluster.gpus_per_node);
  if (cluster.network_gbps) cells["network_gbps"] = fmt::format("{}", *cluster.network_gbps);
  if (!cluster.links.empty()) cells["link"] = cluster.links.back();
  return ops::operation_reader(cells).read(nullptr, like);
}

void add_kernel_contenders(const CompareRequest& request, Predictor& predictor, const Gemm& shape,
                           const Cluster& cluster, CompareResult& result) {
  Query query{.gemm = shape,
              .device = cluster.device,
              .power_limit_w = cluster.power_limit_w,
              .sm_clock_mhz = cluster.clock_mhz};
  const NetworkSettings& settings = request.settings;
  Gemm& gemm = query.gemm;
  if (settings.layout && !std::holds_alternative<Layout>(*settings.layout))
    throw InputError("a GEMM's --layout is tn, nn, nt or tt");
  if (settings.batches.size() > 1) throw InputError("a GEMM or an operation takes one --batch");
  gemm.dtype = settings.dtype.value_or(usual_dtype(*query.device));
  if (settings.layout) gemm.layout = std::get<Layout>(*settings.layout);
  if (!settings.batches.empty()) gemm.batch = settings.batches.front();
  query.regime = request.regime.value_or(query.regime);
  app::apply(request.conditions, query);
  if (settings.engine) query.engine = settings.engine;
  if (settings.weights) gemm.weights = settings.weights;
  for (const std::int64_t count :
       settings.gpus.empty() ? std::vector<std::int64_t>{1} : settings.gpus) {
    query.operation = operation_of(request, query, count);
    result.throughput_unit = learn::computes(query) ? "TFLOP/s" : "calls/s";
    result.contenders.push_back(contender_of({query, predictor.explain(query)}, cluster, count));
  }
}

/// Few run a language model in eager PyTorch, where the host sets the pace on any GPU.
NetworkSettings settings_for(const workload::Workload& workload, NetworkSettings settings,
                             const Listener& listener) {
  if (!workload.generates || settings.stack) return settings;
  settings.stack = Stack::compiled;
  listener.note(fmt::format(
      "compared as gemmcast plan {} would run it; for eager PyTorch, pass --stack eager",
      settings.mode == Mode::train ? "training" : "serving"));
  return settings;
}

}  // namespace

CompareResult Session::compare(const CompareRequest& request) {
  const std::optional<std::string> path = app::file_of(request.subject, *this);
  // A pipe can be read only once, so it is taken as a workload.
  if (std::error_code ignored; path && std::filesystem::is_regular_file(*path, ignored)) {
    if (auto found = app::expectations_of(*path, request, *this)) {
      CompareResult result{.expectations = std::move(*found)};
      app::tell_unused(*this, request, result);
      return result;
    }
  }
  app::Jobs jobs(*this);
  NetworkSettings settings = request.settings;
  CompareResult result;
  Gemm gemm;
  const auto* word = std::get_if<std::string>(&request.subject);
  const auto op = request.operation.find("op");
  const bool has_subject =
      word == nullptr ? std::get<Gemm>(request.subject) != gemm : !word->empty();
  if (op != request.operation.end() && !op->second.empty() && to_lower(op->second) != "gemm") {
    if (has_subject) throw InputError("give either a shape or a network, or --op");
  } else if (word != nullptr && !has_subject) {
    throw InputError("give a shape, a network, a benchmark's output, or --op");
  } else if (word == nullptr ||
             (!path && std::isdigit(static_cast<unsigned char>((*word)[0])) != 0)) {
    validate(gemm = app::shape_of(request.subject));
  } else {
    settings = settings_for(result.workload.emplace(jobs.workload_of(*word, settings)), settings,
                            m_options.listener);
    const bool generates = result.workload->generates && settings.mode == Mode::infer;
    result.throughput_unit = generates                        ? "tokens/s"
                             : result.workload->linpack_order ? "GFLOP/s"
                                                              : "samples/s";
  }
  std::vector<std::string> refusals;
  const auto devices = devices_to_compare(request, *this);
  const std::size_t most_runs = m_options.may_read_files ? 50'000 : 2048;
  const auto count = [](const auto& values) { return std::max<std::size_t>(1, values.size()); };
  if (devices.size() * count(settings.cluster.power_limits) * count(settings.cluster.clocks_mhz) *
          count(settings.batches) * count(settings.gpus) >
      most_runs)
    throw InputError(fmt::format(
        "the devices, --power-limit, --batch and --gpus may give up to {} runs", most_runs));
  for (const auto& on : devices) {
    for (const Cluster& cluster : jobs.clusters_of(on, settings.cluster)) {
      try {
        jobs.check_limit(cluster);
        if (!result.workload) {
          add_kernel_contenders(request, jobs.costs().predictor(), gemm, cluster, result);
          continue;
        }
        for (const NetworkRun& run : jobs.network_runs(*result.workload, settings, cluster))
          result.contenders.push_back(contender_of(run));
      } catch (const InputError& error) {
        if (refusals.empty() || refusals.back() != error.what())
          refusals.emplace_back(error.what());
      }
    }
  }
  if (result.contenders.empty()) throw InputError(refusals.at(0));
  for (const std::string& refusal : refusals) m_options.listener.warn("left out: " + refusal);
  judge(result);
  app::tell_unused(*this, request, result);
  return result;
}

}  // namespace gemmcast
