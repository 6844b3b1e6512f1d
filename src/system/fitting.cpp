#include "gemmcast/system/fitting.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <cmath>

#include "learn/levenberg_marquardt.hpp"

namespace gemmcast::system {
namespace {

/// Levenberg-Marquardt on the logarithms of some of the constants, with a normal prior on each, for
/// least relative error.
class SoftwareFit {
 public:
  SoftwareFit(std::vector<const Observation*> observations, const Software& start,
              std::string_view group, double noise)
      : m_observations(std::move(observations)), m_software(start), m_noise(noise) {
    for (const SoftwareConstant& constant : constants_of(m_software)) {
      if (!constant.name.starts_with(group)) continue;
      m_constants.push_back(constant);
      m_starts.push_back(*constant.value);
    }
    m_weights.resize(std::ssize(m_observations));
    for (Eigen::Index at = 0; at < m_weights.size(); ++at)
      m_weights[at] = m_observations[static_cast<std::size_t>(at)]->weight;
    // Rows of one source err alike, so more of them soon add nothing.
    constexpr double kMostIndependentRows = 120;
    m_weights *= std::min(1.0, kMostIndependentRows / m_weights.sum());
  }

  Software fit() {
    const auto count = std::ssize(m_constants);
    Eigen::MatrixXd curvature;
    Eigen::VectorXd slope;
    const auto linearise = [&](const Eigen::VectorXd& shifts) {
      const Eigen::VectorXd errors = errors_at(shifts);
      Eigen::MatrixXd jacobian(errors.size(), count);
      for (Eigen::Index at = 0; at < count; ++at)
        jacobian.col(at) =
            (errors_at(shifts + 0.01 * Eigen::VectorXd::Unit(count, at)) - errors) / 0.01;
      const Eigen::VectorXd weights = m_weights.array() / (m_noise * softened(errors));
      const Eigen::MatrixXd weighted = weights.asDiagonal() * jacobian;
      curvature = jacobian.transpose().lazyProduct(weighted);
      slope = weighted.transpose().lazyProduct(errors) + shifts;
      return loss_of(errors, shifts);
    };
    const auto step = [&](const Eigen::VectorXd& /*shifts*/, double damping) -> Eigen::VectorXd {
      return -(curvature + (1 + damping) * Eigen::MatrixXd::Identity(count, count))
                  .llt()
                  .solve(slope);
    };
    const auto loss_at = [&](const Eigen::VectorXd& shifts) {
      return loss_of(errors_at(shifts), shifts);
    };
    errors_at(learn::descend<Eigen::VectorXd>(Eigen::VectorXd::Zero(count), linearise, step,
                                              loss_at, {.most_steps = 25, .most_attempts = 6}));
    return m_software;
  }

 private:
  Eigen::VectorXd errors_at(const Eigen::VectorXd& shifts) {
    for (std::size_t at = 0; at < m_constants.size(); ++at)
      *m_constants[at].value = m_starts[at] * std::exp(m_constants[at].log_spread *
                                                       shifts[static_cast<Eigen::Index>(at)]);
    Eigen::VectorXd errors(m_weights.size());
    for (Eigen::Index at = 0; at < errors.size(); ++at) {
      const Observation& observation = *m_observations[static_cast<std::size_t>(at)];
      errors[at] = observation.predicted(m_software) / observation.measured - 1;
    }
    return errors;
  }

  /// The absolute value, rounded off near zero.
  static Eigen::ArrayXd softened(const Eigen::VectorXd& errors) {
    return (errors.array().square() + 0.02 * 0.02).sqrt();
  }

  [[nodiscard]] double loss_of(const Eigen::VectorXd& errors, const Eigen::VectorXd& shifts) const {
    return (m_weights.array() * softened(errors)).sum() / m_noise + shifts.squaredNorm() / 2;
  }

  std::vector<const Observation*> m_observations;
  Software m_software;
  double m_noise;
  std::vector<SoftwareConstant> m_constants;
  std::vector<double> m_starts;
  Eigen::VectorXd m_weights;
};

std::string_view group_of(const Observation& observation) {
  const Run& run = observation.plan.run();
  return observation.figure == Observation::Figure::speed_up ? "server."
         : run.device->is_cpu()                              ? "cpu."
         : run.stack == Stack::eager                         ? "eager."
                                                             : "compiled.";
}

}  // namespace

Software fit_software(const std::vector<const Observation*>& observations, const Software& start) {
  Software software = start;
  // The server's come last, as they rest on the stacks' times.
  for (const std::string_view group : {"eager.", "compiled.", "cpu.", "server."}) {
    std::vector<const Observation*> own = observations;
    std::erase_if(
        own, [&](const Observation* one) { return one->weight == 0 || group_of(*one) != group; });
    if (!own.empty())
      software = SoftwareFit(own, software, group, group == "cpu." ? 0.15 : 0.08).fit();
  }
  return software;
}

}  // namespace gemmcast::system
