#pragma once

#include "gemmcast/catalogue.hpp"
#include "gemmcast/system/network.hpp"

namespace gemmcast::system {

/// One measured figure of a network.
struct Observation {
  enum class Figure : std::uint8_t {
    step_ms,
    first_token_ms,
    decode_ms,
    tokens_per_s,
    joules_per_token,
    speed_up
  };

  Figure figure = Figure::step_ms;
  double measured = 0;
  NetworkPlan plan;
  /// For a speed-up: the same run on one GPU.
  std::optional<NetworkPlan> alone{};
  /// How much it counts in a fit.
  double weight = 1;
  std::string source{};
  std::string network{};

  [[nodiscard]] double predicted(const Software& software) const;
};

/// Reads a table of network timings: see docs/networks.md. A row may give several figures.
std::vector<Observation> read_observations(
    const std::string& path, Predictor& predictor, const Catalogue& catalogue,
    const std::shared_ptr<const Device>& usual_device = nullptr);

/// The constants nearest to `start` that explain the observations.
Software fit_software(const std::vector<const Observation*>& observations, const Software& start);

}  // namespace gemmcast::system
