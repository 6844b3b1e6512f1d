#include "unused.hpp"

#include <algorithm>

#include "ops/registry.hpp"
#include "relevance.hpp"

namespace gemmcast::app {
namespace {

using Flags = std::vector<std::string>;

/// A network's settings that are an operation's columns too.
const std::set<std::string> kSharedWithOperations{"gpus",      "tensor",       "link",
                                                  "node_gpus", "network_gbps", "kv_dtype"};

const Flags kOfNetworksAlone{
    "mode",      "stack", "seq",      "new-tokens", "image-size",   "attention", "framework",
    "optimizer", "order", "parallel", "pipeline",   "microbatches", "jobs",
};

Flags operation_flags(const std::set<std::string>& but) {
  Flags flags;
  for (const learn::Column& column : ops::operation_columns()) {
    if (column.name != "op" && !but.contains(column.name)) flags.push_back(column.name);
  }
  return flags;
}

template <typename Form>
bool has_any(const workload::Workload& workload) {
  return std::ranges::any_of(workload.operations, [](const workload::Operation& operation) {
    return std::holds_alternative<Form>(operation.form);
  });
}

void tell_unused_in_plans(const Listener& listener, const PlanSettings& settings) {
  if (settings.cluster.purchase_usd.empty()) listener.unused({"years"}, "without --purchase");
  if (settings.input)
    listener.unused({"days", "max-slowdown", "objective", "top", "show"},
                    "on a table, where nothing is searched");
}

}  // namespace

void KernelKinds::add(const Query& query) {
  const std::pair asked(&learn::family_of(query), query.device);
  if (std::ranges::count(m_asked, asked) > 0) return;
  m_asked.push_back(asked);
  m_has_cpu = m_has_cpu || query.device->is_cpu();
  if (!m_families.insert(&learn::family_of(query)).second) return;
  m_has_gemm = m_has_gemm || !query.operation;
  m_computes = m_computes || learn::computes(query);
}

void KernelKinds::tell_unused(const Session& session,
                              const std::set<std::string>& also_read) const {
  constexpr std::size_t kMostDoubts = 5;
  const Listener& listener = session.options().listener;
  const Relevance relevance(session.model());
  for (std::size_t doubts = 0; const auto& [family, device] : m_asked) {
    if (const auto doubt = relevance.doubt_of(*family, *device); doubt && ++doubts <= kMostDoubts)
      listener.warn(*doubt);
  }
  if (m_families.empty()) return;
  std::set<std::string> read = also_read;
  for (const learn::Family* family : m_families) {
    for (const learn::Column& column : family->columns()) read.insert(column.name);
  }
  listener.unused(operation_flags(read), m_has_gemm ? "on a GEMM" : "on this operation");
  if (!m_has_cpu) listener.unused({"threads"}, "on a GPU");
  if (m_has_gemm) return;
  listener.unused({"layout", "alpha", "beta", "tile", "stages", "split-k", "warps", "accumulate"},
                  "but on a GEMM");
  if (!m_computes) listener.unused({"batch", "dtype", "operands"}, "on a collective");
  if (std::ranges::none_of(m_families, &learn::Family::has_weights))
    listener.unused({"weights"}, "on an operation without weights");
}

void tell_unused(const Session& session, const TuneRequest& request, const TuneResult& result) {
  const Listener& listener = session.options().listener;
  KernelKinds kinds;
  for (const tune::Call& call : result.calls) kinds.add(call.query);
  kinds.tell_unused(session);
  if (request.sweep || request.advises)
    listener.unused({"top", "wide", "objective"}, "where no kernels are ranked");
}

void tell_unused(const Listener& listener, const NetworkSettings& settings,
                 const workload::Workload& workload) {
  const bool trains = settings.mode == Mode::train;
  if (!trains) listener.unused({"optimizer", "framework"}, "without --mode train");
  if (trains) listener.unused({"weights", "new-tokens", "engine", "kv-dtype"}, "in training");
  if (!workload.generates)
    listener.unused({"new-tokens", "engine", "kv-dtype"}, "on a network that generates nothing");
  if (!workload.sequence) listener.unused({"framework"}, "on a network that takes no tokens");
  if (settings.stack != Stack::compiled)
    listener.unused({"engine", "framework"}, "without --stack compiled");
  if (!has_any<workload::Convolution>(workload))
    listener.unused({"layout"}, "without convolutions");
  if (!has_any<workload::Attention>(workload)) listener.unused({"attention"}, "without attention");
  if (workload.linpack_order) listener.unused({"dtype", "weights"}, "on hpl, which is in fp64");
  const std::int64_t most_gpus =
      settings.gpus.empty()
          ? LayoutChoice{.tensor = settings.tensor, .pipeline = settings.pipeline}.as_given().gpus
          : std::ranges::max(settings.gpus);
  if (most_gpus == 1)
    listener.unused({"link", "node-gpus", "network-gbps", "parallel", "microbatches"},
                    "on one GPU");
}

void tell_unused(const Session& session, const CompareRequest& request,
                 const CompareResult& result) {
  const Listener& listener = session.options().listener;
  if (result.contenders.empty()) {
    return listener.unused({"mode", "stack", "seq", "new-tokens", "image-size", "price", "purchase",
                            "electricity", "years", "host-power", "pue", "carbon"},
                           "on a benchmark's output");
  }
  listener.unused({"config"}, "but on a server's benchmark");
  if (request.settings.cluster.purchase_usd.empty())
    listener.unused({"years"}, "without --purchase");
  if (std::ranges::none_of(result.contenders,
                           [](const Contender& one) { return one.bill.usd.has_value(); }))
    listener.unused({"price", "purchase"}, "as no device that is compared has one");
  if (result.workload) {
    listener.unused({"regime", "accumulate", "timer", "operands"}, "on a network");
    listener.unused(operation_flags(kSharedWithOperations), "on a network");
    NetworkSettings settings = request.settings;
    settings.stack = std::get<NetworkRun>(result.contenders.front().answer).job.stack;
    return tell_unused(listener, settings, *result.workload);
  }
  listener.unused(kOfNetworksAlone, "but on a network");
  KernelKinds kinds;
  for (const Contender& one : result.contenders) kinds.add(std::get<Predicted>(one.answer).query);
  kinds.tell_unused(session, {"gpus"});
}

void tell_unused(const Listener& listener, const ServingRequest& request) {
  tell_unused_in_plans(listener, request.settings);
  const Serving& serving = request.serving;
  if (request.traffic)
    listener.unused({"input-tokens", "output-tokens", "input-spread", "output-spread",
                     "generated-tokens", "arrivals", "requests"},
                    "with --traffic");
  if (serving.generated_tokens) listener.unused({"output-spread"}, "with --generated-tokens");
  if (request.settings.input) return;
  if (!serving.draft_tokens) listener.unused({"acceptance-rate"}, "without --draft-tokens");
  if (!serving.is_disaggregated)
    listener.unused({"prefill-gpus", "prefill-tensor", "prefill-attention-data"},
                    "without --disaggregated");
  if (!serving.rate_per_s && !request.traffic)
    listener.unused({"arrivals", "replicas"}, "without --rate");
}

void tell_unused(const Listener& listener, const TrainingRequest& request) {
  tell_unused_in_plans(listener, request.settings);
  if (request.settings.input) return;
  if (!request.training.lora_rank) listener.unused({"lora-targets"}, "without --lora-rank");
  if (request.goal.layout.pipeline == 1) listener.unused({"virtual-stages"}, "without a pipeline");
  if (request.goal.layout.tensor == 1)
    listener.unused({"sequence-parallel"}, "without tensor parallelism");
  if (request.goal.layout.gpus == 1)
    listener.unused({"link", "gpus-per-node", "network-gbps"}, "on one GPU");
}

}  // namespace gemmcast::app
