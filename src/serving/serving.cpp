#include "serving.hpp"

#include <algorithm>

#include "power/bill.hpp"
#include "sizing.hpp"

namespace gemmcast {

Serving placed_on(Serving serving, const Cluster& cluster) {
  serving.cluster = cluster;
  serving.dtype = usual_model_dtype(*cluster.device);
  return serving;
}

ServingOption predict_serving(Costs& costs, const workload::Workload& workload,
                              const Serving& serving, const Targets& targets) {
  Server server(costs, workload, serving);
  ServingOption option = option_of(server, {.targets = targets});
  option.prediction.max_rate_per_s = most_rate_per_s(server, option, targets);
  return option;
}

std::vector<ServingOption> load_curve_of(Costs& costs, const workload::Workload& workload,
                                         const ServingOption& option, const Targets& targets) {
  if (option.serving.batching != Batching::continuous) return {};
  Server server(costs, workload, option.serving);
  std::vector<ServingOption> curve;
  for (const double share : {0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0}) {
    server.offer(share * server.capacity_per_s(), option.serving.replicas);
    curve.push_back(option_of(server, {.targets = targets}));
  }
  return curve;
}

double ServingOption::replica_gpus() const {
  return real(serving.layout.gpus) + (prediction.prefill_pool ? prediction.prefill_pool->gpus : 0);
}

double ServingOption::total_gpus() const {
  const double decoding_gpus = real(serving.replicas) * real(serving.layout.gpus);
  const std::optional<PrefillPool>& pool = prediction.prefill_pool;
  return decoding_gpus +
         (pool ? padded(real(serving.replicas) * pool->gpus - 1e-3, real(pool->layout.gpus)) : 0);
}

double ServingOption::gpu_hours_per_million_tokens() const {
  // The time after a log's last request is no part of its rate.
  const double tokens_per_s = serving.rate_per_s && !prediction.is_overloaded
                                  ? *serving.rate_per_s * serving.output_tokens
                                  : prediction.output_tokens_per_s;
  return 1e6 * replica_gpus() / (3600 * tokens_per_s);
}

Bill ServingOption::bill() const {
  return power::hourly_bill(serving.cluster, 1, power::mean_w_of(prediction.gpu_power));
}

std::optional<double> ServingOption::usd_per_million_tokens() const {
  const std::optional<double> usd = bill().usd;
  return usd ? std::optional(*usd * gpu_hours_per_million_tokens()) : std::nullopt;
}

}  // namespace gemmcast
