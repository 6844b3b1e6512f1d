#include "constant_fit.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "constant_priors.hpp"
#include "forest/parallel.hpp"
#include "forest/random.hpp"
#include "gemmcast/predictor.hpp"
#include "levenberg_marquardt.hpp"
#include "scopes.hpp"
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
// So that one lab's quirk is put down to that lab, and not shared out among its device's scopes.
constexpr double kLabDegreesOfFreedom = 4;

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
  const Model* model = nullptr;
  Rows rows;
  std::vector<Query> queries;
  /// Logs of the times and then of the known powers, less what the model's layers add.
  Eigen::VectorXd observed;
  ConstantOffsets base{};
  std::vector<Eigen::Index> scopes;
  /// The narrowest of them.
  Eigen::Index own_scope = 0;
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
    ConstantOffsets offsets = base;
    Eigen::Map<Vector>(offsets.data()) += shift;
    const Query& like = rows.front()->query;
    const auto estimator = physics_with(*model, like, offsets);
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
      series.model = &model;
      for (const std::size_t index : group) {
        series.rows.push_back(rows[index]);
        series.queries.push_back(as_it_ran(*rows[index]));
      }
      // The errors are the model's own and alike from row to row, so more rows soon add nothing.
      constexpr double kMostIndependentRows = 80;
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
    for (Series& series : m_series) place_edges(series, unknowns);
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
    if (m_options.device_only) confine_to_devices(model);
  }

 private:
  /// A user's habits are fitted across their devices, but must not change the answers for others.
  void confine_to_devices(Model& model) const {
    const auto shared =
        model.offsets.extract(scope_key(Scope::lab, m_series.front().queries.front()));
    if (!shared) return;
    std::set<std::string> keys;
    for (const Series& series : m_series) {
      if (may_inform(Scope::lab, series.queries.front(), true))
        keys.insert(scope_key(Scope::lab_device, series.queries.front()));
    }
    for (const std::string& key : keys)
      Eigen::Map<Vector>(model.offsets[key].data()) += Vector(shared.mapped().data());
  }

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
        m_has_heavy_tails.push_back(is_lab_scope(scope));
      }
      series.scopes.push_back(static_cast<Eigen::Index>(place->second));
      if (scope == Scope::series_size_class || scope == Scope::lab_series ||
          scope == Scope::engine_class)
        series.own_scope = series.scopes.back();
    }
  }

  void place_edges(Series& series, Unknowns& unknowns) const {
    constexpr double kStride = 0.4;
    // A user's own kernel may be of any speed, and an edge would take the blame for a slow one.
    const Query& like = series.queries.front();
    if (m_options.device_only && !family_of(like).traits(like).is_library) return;
    const auto scope = static_cast<std::size_t>(series.own_scope);
    series.linearise(Vector::Zero());
    Vector placed = Vector::Zero();
    for (int index = 0; index < std::ssize(series.constants()); ++index) {
      const double reach = series.constants()[static_cast<std::size_t>(index)].edge_reach;
      const double spread = m_spreads[scope][index];
      if (reach == 0 || spread == 0) continue;
      double least_loss = HUGE_VAL;
      Vector trial = placed;
      for (int step = 0; step * kStride <= reach; ++step) {
        trial[index] = step * kStride;
        const double loss = series.loss(series.residuals(trial)) +
                            prior_loss(scope, Vector::Unit(index) * trial[index] / spread);
        if (loss >= least_loss) continue;
        least_loss = loss;
        placed = trial;
      }
      unknowns(index, series.own_scope) = placed[index] / spread;
    }
  }

  [[nodiscard]] double prior_loss(std::size_t scope, const Vector& unknowns) const {
    const auto squares = unknowns.array().square();
    return m_has_heavy_tails[scope]
               ? (kLabDegreesOfFreedom + 1) / 2 * (squares / kLabDegreesOfFreedom).log1p().sum()
               : squares.sum() / 2;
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
    for (const Series& series : m_series) spread_over_scopes(series, series.slope, remainder);
    Unknowns step = Unknowns::Zero(kCount, unknowns.cols());
    Unknowns direction = remainder;
    double size = remainder.squaredNorm();
    const double small_enough = 1e-7 * size;
    for (int round = 0; round < 600 && size > small_enough; ++round) {
      Unknowns product = (stiffness.array() + damping) * direction.array();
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
  std::vector<bool> m_has_heavy_tails;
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
