#pragma once

#include "engines/start.hpp"
#include "schedule.hpp"

namespace gemmcast {

/// On that cluster, in the dtype that an engine would take there.
Serving placed_on(Serving serving, const Cluster& cluster);

/// One replica, started and scheduled. Without a concurrency or a rate, there is one request, or
/// offline as many as fit. Throws InputError for a plan that makes no sense.
ServingPrediction predict_serving(Costs& costs, const workload::Workload& workload,
                                  const Serving& serving);

/// The schedule behind that answer, for fitting.
Schedule schedule_of(Costs& costs, const workload::Workload& workload, const Serving& serving);

/// `like` has the load, where a rate is that of all replicas together. To save energy, the best
/// plans of clusters with no power limit are also tried at lower ones.
ServingChoice search_serving(Costs& costs, const workload::Workload& workload, const Serving& like,
                             std::span<const Cluster> clusters, const ServingGoal& goal);

}  // namespace gemmcast
