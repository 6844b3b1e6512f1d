#include "offset_fit.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <utility>

#include "forest/parallel.hpp"
#include "statistics.hpp"

namespace gemmcast::learn {
namespace {

// Those that a family lacks have no spread, and stay at 0.
constexpr int kCount = static_cast<int>(kMostConstants);
using Vector = Eigen::Matrix<double, kCount, 1>;
/// A column for each scope: its offsets, in units of their prior spread.
using Unknowns = Eigen::Matrix<double, kCount, Eigen::Dynamic>;

// Student's t, with tails heavy enough that a wild row pulls less than an ordinary one.
constexpr double kDegreesOfFreedom = 3;
// So that one lab's quirk is put down to that lab, and not spread over its device's scopes.
constexpr double kLabDegreesOfFreedom = 4;

struct FittedSeries : Series {
  std::vector<Eigen::Index> scopes{};
  /// The constants that any of its scopes may move.
  std::vector<int> free{};
  /// For each observation.
  Eigen::VectorXd scales{};
  /// Among the free constants.
  Eigen::MatrixXd curvature{};
  Vector slope = Vector::Zero();

  [[nodiscard]] Eigen::VectorXd errors_at(const Vector& shift) const {
    ConstantOffsets offsets;
    Eigen::Map<Vector>(offsets.data()) = shift;
    Eigen::VectorXd errors(scales.size());
    write_errors(offsets, {errors.data(), static_cast<std::size_t>(errors.size())});
    return errors;
  }

  [[nodiscard]] double loss(const Eigen::VectorXd& errors) const {
    return weight * (kDegreesOfFreedom + 1) / 2 *
           ((errors.array() / scales.array()).square() / kDegreesOfFreedom).log1p().sum();
  }

  void estimate_noise(const Eigen::VectorXd& errors) {
    Eigen::Index first = 0;
    for (const Figure& figure : figures) {
      const auto count = static_cast<Eigen::Index>(figure.count);
      scales.segment(first, count)
          .setConstant(figure.doubt * noise_of(errors.segment(first, count)));
      first += count;
    }
  }

  /// Re-estimates the noise, and takes the Gauss-Newton terms. Returns the loss.
  double linearise(const Vector& shift) {
    constexpr double kNudge = 0.01;
    const Eigen::VectorXd errors = errors_at(shift);
    estimate_noise(errors);
    Eigen::MatrixXd jacobian(errors.size(), std::ssize(free));
    for (Eigen::Index at = 0; const int index : free)
      jacobian.col(at++) = (errors - errors_at(shift + kNudge * Vector::Unit(index))) / kNudge;
    const Eigen::VectorXd weights =
        weight * (kDegreesOfFreedom + 1) /
        (kDegreesOfFreedom * scales.array().square() + errors.array().square());
    const Eigen::MatrixXd weighted = weights.asDiagonal() * jacobian;
    curvature = jacobian.transpose().lazyProduct(weighted);
    slope(free) = weighted.transpose().lazyProduct(errors);
    return loss(errors);
  }

  [[nodiscard]] Vector curved(const Vector& shift) const {
    Vector product = Vector::Zero();
    product(free) = curvature * Eigen::VectorXd(shift(free));
    return product;
  }

  /// A few rows can be fitted exactly, so their scatter is blended with a usual one.
  [[nodiscard]] double noise_of(const Eigen::VectorXd& errors) const {
    constexpr double kUsualNoise = 0.07;
    constexpr double kUsualRows = 5;
    std::vector<double> sizes(errors.begin(), errors.end());
    for (double& size : sizes) size = std::abs(size);
    const auto count = static_cast<double>(sizes.size());
    const double scatter = sizes.empty() ? 0 : 1.8 * quantile(sizes, 0.5);
    return std::clamp((count * scatter + kUsualRows * kUsualNoise) / (count + kUsualRows), 0.01,
                      most_noise);
  }
};

/// Levenberg-Marquardt over all scopes at once. Neither Ceres nor Eigen can re-estimate the noise
/// between steps, which a robust fit does.
class OffsetFitter {
 public:
  OffsetFitter(std::vector<Series> all, int threads) : m_threads(threads) {
    for (Series& given : all) {
      FittedSeries& series = m_series.emplace_back(FittedSeries{std::move(given)});
      Vector reach = Vector::Zero();
      for (const Prior& prior : series.priors) {
        const auto [place, is_new] = m_index_of_scope.try_emplace(prior.scope, m_spreads.size());
        if (is_new) {
          m_spreads.emplace_back(prior.spreads.data());
          m_has_heavy_tails.push_back(prior.has_heavy_tails);
        }
        series.scopes.push_back(static_cast<Eigen::Index>(place->second));
        reach += m_spreads[place->second];
      }
      for (int index = 0; index < kCount; ++index) {
        if (reach[index] > 0) series.free.push_back(index);
      }
      std::size_t observations = 0;
      for (const Series::Figure& figure : series.figures) observations += figure.count;
      series.scales.resize(static_cast<Eigen::Index>(observations));
    }
  }

  std::map<std::string, ConstantOffsets> fit(int most_steps) {
    Unknowns unknowns = Unknowns::Zero(kCount, std::ssize(m_spreads));
    for (FittedSeries& series : m_series) place_edges(series, unknowns);
    double damping = 10;
    for (int taken = 0; taken < most_steps && descend(unknowns, damping);) ++taken;
    std::map<std::string, ConstantOffsets> offsets;
    for (const auto& [scope, index] : m_index_of_scope) {
      Eigen::Map<Vector>(offsets[scope].data()) =
          m_spreads[index].cwiseProduct(unknowns.col(static_cast<Eigen::Index>(index)));
    }
    return offsets;
  }

 private:
  /// Takes one step, and says whether it gained enough to take another.
  bool descend(Unknowns& unknowns, double& damping) {
    constexpr int kMostAttempts = 8;
    constexpr double kLeastGain = 2e-4;
    const double loss = total_loss(unknowns, [](FittedSeries& series, const Vector& shift) {
      return series.linearise(shift);
    });
    for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
      const Unknowns trial = unknowns + solve(unknowns, damping);
      const double gain = loss - total_loss(trial, [](FittedSeries& series, const Vector& shift) {
                            return series.loss(series.errors_at(shift));
                          });
      damping = gain > 0 ? damping / 3 : 1 + 5 * damping;
      if (!(gain > 0)) continue;
      unknowns = trial;
      return gain > kLeastGain * loss;
    }
    return false;
  }

  void place_edges(FittedSeries& series, Unknowns& unknowns) const {
    constexpr double kStride = 0.4;
    if (!series.edge_prior) return;
    const Eigen::Index column = series.scopes[*series.edge_prior];
    const auto scope = static_cast<std::size_t>(column);
    series.estimate_noise(series.errors_at(Vector::Zero()));
    Vector placed = Vector::Zero();
    for (int index = 0; index < std::ssize(series.constants); ++index) {
      const double reach = series.constants[static_cast<std::size_t>(index)].edge_reach;
      const double spread = m_spreads[scope][index];
      if (reach == 0 || spread == 0) continue;
      double least_loss = HUGE_VAL;
      Vector trial = placed;
      for (int step = 0; step * kStride <= reach; ++step) {
        trial[index] = step * kStride;
        const double loss = series.loss(series.errors_at(trial)) +
                            prior_loss(scope, Vector::Unit(index) * trial[index] / spread);
        if (loss >= least_loss) continue;
        least_loss = loss;
        placed = trial;
      }
      unknowns(index, column) = placed[index] / spread;
    }
  }

  [[nodiscard]] double prior_loss(std::size_t scope, const Vector& unknowns) const {
    const auto squares = unknowns.array().square();
    return m_has_heavy_tails[scope]
               ? (kLabDegreesOfFreedom + 1) / 2 * (squares / kLabDegreesOfFreedom).log1p().sum()
               : squares.sum() / 2;
  }

  [[nodiscard]] Vector shift_of(const FittedSeries& series, const Unknowns& unknowns) const {
    Vector shift = Vector::Zero();
    const Eigen::Index used = std::ssize(series.constants);
    for (const Eigen::Index scope : series.scopes) {
      shift.head(used) +=
          m_spreads[static_cast<std::size_t>(scope)].cwiseProduct(unknowns.col(scope)).head(used);
    }
    return shift;
  }

  void spread_over_scopes(const FittedSeries& series, const Vector& pull, Unknowns& total) const {
    const Eigen::Index used = std::ssize(series.constants);
    for (const Eigen::Index scope : series.scopes) {
      total.col(scope).head(used) +=
          m_spreads[static_cast<std::size_t>(scope)].cwiseProduct(pull).head(used);
    }
  }

  double total_loss(const Unknowns& unknowns, double (*loss_of)(FittedSeries&, const Vector&)) {
    Eigen::VectorXd losses(m_series.size());
    forest::parallel_for(m_series.size(), m_threads, [&](std::size_t index) {
      losses[static_cast<Eigen::Index>(index)] =
          loss_of(m_series[index], shift_of(m_series[index], unknowns));
    });
    double loss = losses.sum();
    for (Eigen::Index scope = 0; scope < unknowns.cols(); ++scope)
      loss += prior_loss(static_cast<std::size_t>(scope), unknowns.col(scope));
    return loss;
  }

  /// How hard the prior pulls on each unknown, over its size.
  [[nodiscard]] Unknowns prior_stiffness(const Unknowns& unknowns) const {
    Unknowns stiffness = Unknowns::Ones(kCount, unknowns.cols());
    for (Eigen::Index scope = 0; scope < unknowns.cols(); ++scope) {
      if (m_has_heavy_tails[static_cast<std::size_t>(scope)])
        stiffness.col(scope) = (kLabDegreesOfFreedom + 1) /
                               (kLabDegreesOfFreedom + unknowns.col(scope).array().square());
    }
    return stiffness;
  }

  /// Conjugate gradients: the matrix has thousands of rows, but a product with it is cheap.
  [[nodiscard]] Unknowns solve(const Unknowns& unknowns, double damping) const {
    const Unknowns stiffness = prior_stiffness(unknowns);
    Unknowns remainder = -stiffness.cwiseProduct(unknowns);
    for (const FittedSeries& series : m_series) spread_over_scopes(series, series.slope, remainder);
    Unknowns step = Unknowns::Zero(kCount, unknowns.cols());
    Unknowns direction = remainder;
    double size = remainder.squaredNorm();
    const double small_enough = 1e-7 * size;
    for (int round = 0; round < 600 && size > small_enough; ++round) {
      Unknowns product = (stiffness.array() + damping) * direction.array();
      for (const FittedSeries& series : m_series) {
        spread_over_scopes(series, series.curved(shift_of(series, direction)), product);
      }
      const double length = size / direction.cwiseProduct(product).sum();
      step += length * direction;
      remainder -= length * product;
      const double last_size = std::exchange(size, remainder.squaredNorm());
      direction = remainder + size / last_size * direction;
    }
    return step;
  }

  int m_threads;
  std::vector<FittedSeries> m_series;
  std::map<std::string, std::size_t> m_index_of_scope;
  std::vector<Vector> m_spreads;
  std::vector<bool> m_has_heavy_tails;
};

}  // namespace

std::map<std::string, ConstantOffsets> fit_offsets(std::vector<Series> series, int most_steps,
                                                   int threads) {
  return OffsetFitter(std::move(series), threads).fit(most_steps);
}

}  // namespace gemmcast::learn
