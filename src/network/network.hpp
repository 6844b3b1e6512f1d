#pragma once

#include "gemmcast/network.hpp"
#include "serving/server.hpp"

namespace gemmcast {

/// A forward pass or a training step, with its kernels costed. It costs what its distinct
/// operations do, whatever the number of layers or GPUs.
class NetworkStep {
 public:
  /// Throws InputError for a job that makes no sense.
  NetworkStep(Costs& costs, const workload::Workload& workload, NetworkJob job);

  /// All but the interval and the generation.
  [[nodiscard]] NetworkPrediction predict(const Overheads& overheads) const;
  [[nodiscard]] Standing standing() const { return standing_of(m_program, m_job); }
  [[nodiscard]] const Program& program() const { return m_program; }
  /// With its defaults filled in.
  [[nodiscard]] const NetworkJob& job() const { return m_job; }

 private:
  NetworkJob m_job;
  Program m_program;
  /// What does not depend on the overheads.
  NetworkPrediction m_known;
};

/// One for each of the settings' batches and numbers of GPUs.
std::vector<NetworkJob> jobs_of(const workload::Workload& workload, const NetworkSettings& settings,
                                const Cluster& cluster);

/// The first `advised_layers` are searched for a padding.
NetworkRun predict_network(Costs& costs, const workload::Workload& workload, const NetworkJob& job,
                           std::size_t advised_layers = 0);

/// The job at each limit that its board accepts. A language model is judged by its generation.
std::vector<Limited<NetworkRun>> network_limits(Costs& costs, const workload::Workload& workload,
                                                NetworkJob job,
                                                std::optional<double> most_slowdown_pct);

/// A server under static batching, with room for the whole batch. The job has its defaults.
Server generation_of(Costs& costs, const workload::Workload& workload, const NetworkJob& job);

/// An LU factorisation.
Program lower_linpack(std::int64_t order, const Job& job);

}  // namespace gemmcast
