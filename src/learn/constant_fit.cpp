#include "constant_fit.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "constant_priors.hpp"
#include "gemmcast/forest/parallel.hpp"
#include "gemmcast/forest/random.hpp"
#include "gemmcast/model/predictor.hpp"
#include "levenberg_marquardt.hpp"
#include "scopes.hpp"
#include "statistics.hpp"

namespace gemmcast::learn {
namespace {

// Those that a family lacks have no spread, and stay at 0.
constexpr int kCount = static_cast<int>(physics::kConstantCount);
using Vector = Eigen::Matrix<double, kCount, 1>;
/// A column for each scope: its offsets, in units of their prior spread.
using Unknowns = Eigen::Matrix<double, kCount, Eigen::Dynamic>;

// Student's t, with tails heavy enough that a wild row pulls less than an ordinary one.
constexpr double kDegreesOfFreedom = 3;

/// A row well below its limit was not throttled, so the fit may not blame the limit for its time.
/// A lagging average reads low even at the limit.
Query as_it_ran(const Measurement& row) {
  Query query = row.query;
  if (row.power_w && *row.power_w < 0.96 * query.limit_w() && !row.has_lagging_power)
    query.power_limit_w = 1e9;
  return query;
}

/// The rows of one context.
struct Series {
  Rows rows;
  std::vector<Query> queries;
  /// Logs of the times and then of the known powers, less what the model's layers add.
  Eigen::VectorXd observed;
  physics::ConstantOffsets base{};
  std::vector<Eigen::Index> scopes;
  /// For each observation.
  Eigen::VectorXd scales;
  double row_weight = 1;
  double most_noise = HUGE_VAL;
  Eigen::MatrixXd curvature;
  Vector slope;

  [[nodiscard]] const std::vector<Constant>& constants() const {
    return family_of(rows.front()->query).constants();
  }

  [[nodiscard]] Eigen::VectorXd residuals(const Vector& shift) const {
    physics::ConstantOffsets offsets = base;
    Eigen::Map<Vector>(offsets.data()) += shift;
    const Query& like = rows.front()->query;
    const auto estimator = family_of(like).physics(like, offsets);
    Eigen::VectorXd result = observed;
    Eigen::Index time_at = 0;
    auto power_at = static_cast<Eigen::Index>(rows.size());
    for (const Measurement* row : rows) {
      const physics::Estimate estimate =
          estimator->estimate(queries[static_cast<std::size_t>(time_at)]);
      result[time_at++] -= std::log(estimate.runtime_ms);
      if (row->power_w) result[power_at++] -= std::log(estimate.power_w);
    }
    return result;
  }

  [[nodiscard]] double loss(const Eigen::VectorXd& errors) const {
    return row_weight * (kDegreesOfFreedom + 1) / 2 *
           ((errors.array() / scales.array()).square() / kDegreesOfFreedom).log1p().sum();
  }

  /// Re-estimates the noise, and takes the Gauss-Newton terms. Returns the loss.
  double linearise(const Vector& shift) {
    const Eigen::VectorXd errors = residuals(shift);
    const auto times = static_cast<Eigen::Index>(rows.size());
    scales.resize(errors.size());
    scales.head(times).setConstant(noise_of(errors.head(times)));
    scales.tail(errors.size() - times)
        .setConstant(2 * noise_of(errors.tail(errors.size() - times)));

    constexpr double kNudge = 0.01;
    Eigen::MatrixXd jacobian = Eigen::MatrixXd::Zero(errors.size(), kCount);
    for (int index = 0; index < std::ssize(constants()); ++index) {
      jacobian.col(index) = (errors - residuals(shift + kNudge * Vector::Unit(index))) / kNudge;
    }
    const Eigen::VectorXd weights =
        row_weight * (kDegreesOfFreedom + 1) /
        (kDegreesOfFreedom * scales.array().square() + errors.array().square());
    const Eigen::MatrixXd weighted = weights.asDiagonal() * jacobian;
    curvature = jacobian.transpose().lazyProduct(weighted);
    slope = weighted.transpose().lazyProduct(errors);
    return loss(errors);
  }

  /// A few rows can be fitted exactly, so their scatter is blended with a usual one.
  [[nodiscard]] double noise_of(const Eigen::VectorXd& errors) const {
    constexpr double kUsualNoise = 0.05;
    constexpr double kUsualRows = 5;
    std::vector<double> sizes(errors.begin(), errors.end());
    for (double& size : sizes) size = std::abs(size);
    const auto count = static_cast<double>(sizes.size());
    const double scatter = sizes.empty() ? 0 : 1.8 * quantile(sizes, 0.5);
    return std::clamp((count * scatter + kUsualRows * kUsualNoise) / (count + kUsualRows), 0.01,
                      most_noise);
  }
};

/// Levenberg-Marquardt over all scopes at once.
class ConstantFitter {
 public:
  ConstantFitter(const Model& model, const Rows& rows, const ConstantFitOptions& options)
      : m_options(options) {
    auto groups = group_by_context(rows);
    const std::size_t most_rows =
        std::clamp<std::size_t>(options.most_rows / groups.size(), 100, options.most_rows / 12);
    Predictor predictor(model);
    for (auto& group : groups) {
      forest::Random(options.seed, group.size()).shuffle(group);
      group.resize(std::min(group.size(), most_rows));
      Series& series = m_series.emplace_back();
      for (const std::size_t index : group) {
        series.rows.push_back(rows[index]);
        series.queries.push_back(as_it_ran(*rows[index]));
      }
      // The errors are the model's own and alike from row to row, so more rows soon add nothing.
      constexpr double kMostIndependentRows = 200;
      series.row_weight = std::min(1.0, kMostIndependentRows / static_cast<double>(group.size()));
      // A machine that is far from its base is not thereby noisy.
      if (options.device_only) series.most_noise = 0.3;
      series.base = offsets_for(model, series.rows.front()->query);
      observe(series, predictor);
      assign_scopes(series);
    }
  }

  void add_to(Model& model) {
    Unknowns unknowns = Unknowns::Zero(kCount, static_cast<Eigen::Index>(m_keys.size()));
    for (Series& series : m_series) place_edge(series, unknowns);
    unknowns = descend(
        unknowns,
        [&](const Unknowns& at) {
          return total_loss(
              at, [](Series& series, const Vector& shift) { return series.linearise(shift); });
        },
        [&](const Unknowns& at, double damping) { return solve(at, damping); },
        [&](const Unknowns& at) {
          return total_loss(at, [](Series& series, const Vector& shift) {
            return series.loss(series.residuals(shift));
          });
        },
        {.damping = 10, .most_steps = m_options.most_steps, .least_gain = 2e-4});
    for (std::size_t scope = 0; scope < m_keys.size(); ++scope) {
      Eigen::Map<Vector>(model.offsets[m_keys[scope]].data()) +=
          m_spreads[scope].cwiseProduct(unknowns.col(static_cast<Eigen::Index>(scope)));
    }
  }

 private:
  static void observe(Series& series, Predictor& predictor) {
    std::vector<double> times;
    std::vector<double> powers;
    for (const Measurement* row : series.rows) {
      const Explanation working = predictor.explain(row->query);
      times.push_back(std::log(row->runtime_ms / working.runtime_correction));
      if (row->power_w) powers.push_back(std::log(*row->power_w / working.power_correction));
    }
    times.insert(times.end(), powers.begin(), powers.end());
    series.observed =
        Eigen::Map<Eigen::VectorXd>(times.data(), static_cast<Eigen::Index>(times.size()));
  }

  void assign_scopes(Series& series) {
    const Query& like = series.rows.front()->query;
    for (const Scope scope : kConstantScopes) {
      if (!may_inform(scope, like, m_options.device_only)) continue;
      const std::string key = scope_key(scope, like);
      const auto [place, is_new] = m_index_of_key.try_emplace(key, m_keys.size());
      if (is_new) {
        m_keys.push_back(key);
        m_spreads.emplace_back(
            prior_spreads(scope, *series.rows.front(), m_options.device_only).data());
      }
      series.scopes.push_back(static_cast<Eigen::Index>(place->second));
    }
  }

  /// The edge between a cache's hits and misses moves sixfold between a loop over one set of
  /// operands and a loop over six.
  void place_edge(Series& series, Unknowns& unknowns) const {
    const auto found = std::ranges::find_if(series.constants(), &Constant::places_an_edge);
    if (found == series.constants().end()) return;
    const auto constant = found - series.constants().begin();
    const Eigen::Index own_scope = series.scopes.back();
    const double spread = m_spreads[static_cast<std::size_t>(own_scope)][constant];
    double least_loss = series.linearise(Vector::Zero());
    for (const double shift : {0.8, 1.6}) {
      const double loss = series.loss(series.residuals(shift * Vector::Unit(constant))) +
                          shift * shift / (2 * spread * spread);
      if (loss >= least_loss) continue;
      least_loss = loss;
      unknowns(constant, own_scope) = shift / spread;
    }
  }

  [[nodiscard]] Vector shift_of(const Series& series, const Unknowns& unknowns) const {
    Vector shift = Vector::Zero();
    for (const Eigen::Index scope : series.scopes) {
      shift += m_spreads[static_cast<std::size_t>(scope)].cwiseProduct(unknowns.col(scope));
    }
    return shift;
  }

  void spread_over_scopes(const Series& series, const Vector& pull, Unknowns& total) const {
    for (const Eigen::Index scope : series.scopes) {
      total.col(scope) += m_spreads[static_cast<std::size_t>(scope)].cwiseProduct(pull);
    }
  }

  double total_loss(const Unknowns& unknowns, double (*loss_of)(Series&, const Vector&)) {
    Eigen::VectorXd losses(m_series.size());
    forest::parallel_for(m_series.size(), m_options.threads, [&](std::size_t index) {
      losses[static_cast<Eigen::Index>(index)] =
          loss_of(m_series[index], shift_of(m_series[index], unknowns));
    });
    return losses.sum() + unknowns.squaredNorm() / 2;
  }

  /// Conjugate gradients: the matrix has thousands of rows, but a product with it is cheap.
  [[nodiscard]] Unknowns solve(const Unknowns& unknowns, double damping) const {
    Unknowns remainder = -unknowns;
    for (const Series& series : m_series) spread_over_scopes(series, series.slope, remainder);
    Unknowns step = Unknowns::Zero(kCount, unknowns.cols());
    Unknowns direction = remainder;
    double size = remainder.squaredNorm();
    const double small_enough = 1e-7 * size;
    for (int round = 0; round < 600 && size > small_enough; ++round) {
      Unknowns product = (1 + damping) * direction;
      for (const Series& series : m_series) {
        spread_over_scopes(series, series.curvature * shift_of(series, direction), product);
      }
      const double length = size / direction.cwiseProduct(product).sum();
      step += length * direction;
      remainder -= length * product;
      const double last_size = std::exchange(size, remainder.squaredNorm());
      direction = remainder + size / last_size * direction;
    }
    return step;
  }

  const ConstantFitOptions& m_options;
  std::vector<Series> m_series;
  std::vector<std::string> m_keys;
  std::vector<Vector> m_spreads;
  std::unordered_map<std::string, std::size_t> m_index_of_key;
};

}  // namespace

void fit_constants(Model& model, const Rows& rows, const ConstantFitOptions& options) {
  // Libraries first: other kernels then explain their rows as departures from them.
  for (const bool wants_libraries : {true, false}) {
    Rows chosen = rows;
    std::erase_if(chosen, [&](const Measurement* row) {
      return family_of(row->query).traits(row->query).is_library != wants_libraries;
    });
    if (!chosen.empty()) ConstantFitter(model, chosen, options).add_to(model);
  }
}

}  // namespace gemmcast::learn
