#include "least_error.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <cmath>

#include "learn/levenberg_marquardt.hpp"

namespace gemmcast::system {
namespace {

class LeastError {
 public:
  LeastError(std::vector<SoftwareConstant> constants, std::span<const double> weights, double noise,
             const std::function<void(std::span<double>)>& write_errors)
      : m_constants(std::move(constants)),
        m_noise(noise),
        m_write_errors(write_errors),
        m_weights(Eigen::Map<const Eigen::VectorXd>(weights.data(), std::ssize(weights))) {
    for (const SoftwareConstant& constant : m_constants) m_starts.push_back(*constant.value);
    // Rows of one source err alike, so more of them soon add nothing.
    constexpr double kMostIndependentRows = 120;
    m_weights *= std::min(1.0, kMostIndependentRows / m_weights.sum());
  }

  void fit() {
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
                  .ldlt()
                  .solve(slope);
    };
    const auto loss_at = [&](const Eigen::VectorXd& shifts) {
      return loss_of(errors_at(shifts), shifts);
    };
    errors_at(learn::descend<Eigen::VectorXd>(
        Eigen::VectorXd::Zero(count), linearise, step, loss_at,
        {.most_steps = 25, .most_attempts = 6, .least_gain = 1e-4}));
  }

 private:
  Eigen::VectorXd errors_at(const Eigen::VectorXd& shifts) {
    for (std::size_t at = 0; at < m_constants.size(); ++at)
      *m_constants[at].value = m_starts[at] * std::exp(m_constants[at].log_spread *
                                                       shifts[static_cast<Eigen::Index>(at)]);
    Eigen::VectorXd errors(m_weights.size());
    m_write_errors({errors.data(), static_cast<std::size_t>(errors.size())});
    return errors;
  }

  /// The absolute value, rounded off near zero.
  static Eigen::ArrayXd softened(const Eigen::VectorXd& errors) {
    return (errors.array().square() + 0.02 * 0.02).sqrt();
  }

  [[nodiscard]] double loss_of(const Eigen::VectorXd& errors, const Eigen::VectorXd& shifts) const {
    return (m_weights.array() * softened(errors)).sum() / m_noise + shifts.squaredNorm() / 2;
  }

  std::vector<SoftwareConstant> m_constants;
  double m_noise;
  const std::function<void(std::span<double>)>& m_write_errors;
  Eigen::VectorXd m_weights;
  std::vector<double> m_starts;
};

}  // namespace

void fit_to_least_error(std::vector<SoftwareConstant> constants, std::span<const double> weights,
                        double noise, const std::function<void(std::span<double>)>& write_errors) {
  LeastError(std::move(constants), weights, noise, write_errors).fit();
}

}  // namespace gemmcast::system
