#pragma once

#include "server.hpp"

namespace gemmcast {

/// On that cluster, in the dtype that an engine would take there.
Serving placed_on(Serving serving, const Cluster& cluster);

/// One plan as it is given, with the most rate that it holds. Without a concurrency or a rate,
/// there is one request at a time. Throws InputError for a plan that makes no sense.
ServingOption predict_serving(Costs& costs, const workload::Workload& workload,
                              const Serving& serving, const Targets& targets = {});

/// The same plan at rates up to the most that it serves. It is empty for static batching.
std::vector<ServingOption> load_curve_of(Costs& costs, const workload::Workload& workload,
                                         const ServingOption& option, const Targets& targets);

/// `like` has the load, where a rate is that of all replicas together. The first option is the best
/// of all layouts, and up to `top` are given. To save energy, the best plans of clusters with no
/// power limit are also tried at lower ones.
ServingChoice search_serving(Costs& costs, const workload::Workload& workload, const Serving& like,
                             std::span<const Cluster> clusters, const ServingGoal& goal,
                             std::size_t top);

}  // namespace gemmcast
