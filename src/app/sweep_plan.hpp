#pragma once

#include "gemmcast/session.hpp"
#include "measure/backend.hpp"
#include "measure/protocol.hpp"

namespace gemmcast::app {

/// What `measure` was asked to do, as far as that can be settled without a device.
struct SweepPlan {
  explicit SweepPlan(const MeasureRequest& given);

  [[nodiscard]] std::vector<measure::Point> points(
      const measure::Protocol& protocol, const Session& session,
      const std::shared_ptr<const Device>& device) const;

  const MeasureRequest& request;
  bool is_calibration;
  measure::Axes axes;
  measure::Shard shard;
  std::optional<double> budget_s;
  measure::ProtocolOptions protocol_options;
};

}  // namespace gemmcast::app
