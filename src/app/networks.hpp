#pragma once

#include "gemmcast/session.hpp"

namespace gemmcast::app {

/// What the settings that `network`, `compare` and `report` share stand for.
class Networks {
 public:
  /// Both must outlive it.
  Networks(const NetworkSettings& settings, const Session& session);

  /// A built-in network, a workload file, a config.json, or a table or log of GEMMs.
  [[nodiscard]] workload::Workload load(const std::string& name) const;
  void warn_of_uncosted(const workload::Workload& workload) const;

  /// One for each batch and number of GPUs.
  [[nodiscard]] std::vector<system::Run> runs(const workload::Workload& workload,
                                              const std::shared_ptr<const Device>& device,
                                              std::optional<double> power_limit_w) const;
  [[nodiscard]] std::shared_ptr<const system::Topology> topology(
      const std::shared_ptr<const Device>& device) const;

  /// The first `advised_layers` are searched for a padding.
  NetworkRun predict(const workload::Workload& workload, const system::Run& run,
                     std::size_t advised_layers = 0);

  Predictor predictor;
  const system::Software software;

 private:
  const NetworkSettings& m_settings;
  const Session& m_session;
};

/// An empty one stands for the board's own.
std::vector<std::optional<double>> power_limits_w(const std::vector<PowerLimit>& limits,
                                                  const Device& device);

/// Throws InputError for an impossible limit, and warns of one that the board may reject.
void check_power_limit(const Device& device, std::optional<double> limit_w,
                       const Listener& listener);

/// Each machine with its price, at each limit.
std::vector<system::Machine> priced_and_limited(const std::vector<system::Machine>& plain,
                                                const std::vector<PowerLimit>& limits,
                                                const Prices& hourly_usd, Session& session);

/// Empty when the file is no benchmark's output.
std::optional<std::vector<Expectation>> expectations_of(const std::string& path,
                                                        const CompareRequest& request,
                                                        Session& session);

}  // namespace gemmcast::app
