#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "constants.hpp"
#include "core/measurement.hpp"
#include "envelope.hpp"
#include "forest/boosted_trees.hpp"
#include "forest/random_forest.hpp"
#include "gemmcast/prediction.hpp"
#include "gemmcast/predictor.hpp"
#include "gemmcast/table.hpp"

namespace gemmcast {

class Catalogue;
struct History;
namespace learn {
class Physics;
}

enum class Target : std::uint8_t { runtime, power, energy, throughput };
inline constexpr std::array kTargets{Target::runtime, Target::power, Target::energy,
                                     Target::throughput};

/// The target's column name, which carries its unit.
std::string_view to_string(Target target);
std::optional<double> measured_value(const Measurement& row, Target target);
std::optional<double> predicted_value(const Prediction& prediction, Target target);

/// A selection of rows that are held elsewhere.
using Rows = std::vector<const Measurement*>;

template <typename Row>
std::vector<const Row*> all_of(const std::vector<Row>& held) {
  std::vector<const Row*> rows;
  rows.reserve(held.size());
  for (const Row& row : held) rows.push_back(&row);
  return rows;
}

/// Trees that correct the logarithm of the physical estimate, for the queries in one scope.
struct Layer {
  std::string scope;
  Target target = Target::runtime;
  /// The correction fades with distance from this.
  Envelope envelope{};
  forest::BoostedTrees trees{};
};

/// The paper's method: one forest for each target, on nine clipped features.
struct PaperModel {
  static constexpr std::size_t kFeatureCount = 9;

  std::array<float, kFeatureCount> lowest{};
  std::array<float, kFeatureCount> highest{};
  /// By Target. Empty where the rows did not have it.
  std::array<std::optional<forest::RandomForest>, kTargets.size()> forests{};
};

/// The board and regime in which a chip's tiles were timed against one another.
struct TileReference {
  DeviceFields device;
  Regime regime = Regime::burst;
  std::optional<Timer> timer{};
};

/// What an earlier release fitted a model to, where the model holds no rows to be fitted again.
class FrozenBase {
 public:
  virtual ~FrozenBase() = default;
  /// Null for an operation that it had not got.
  [[nodiscard]] virtual std::unique_ptr<learn::Physics> physics(
      const Query& like, const learn::ConstantOffsets& offsets) const = 0;
  [[nodiscard]] virtual Device as_it_was(Device device, bool is_in_catalogue,
                                         Dtype dtype) const = 0;
};

/// By their keys: where 90% of held-out log(measured / predicted) lay.
using ErrorRanges = std::map<std::string, Interval, std::less<>>;

/// What was learnt from measured runs of whole jobs.
struct JobModel {
  /// By scope, and then by an overhead's name.
  using Values = std::map<std::string, std::map<std::string, double, std::less<>>, std::less<>>;

  /// Otherwise it starts from the starting overheads.
  bool starts_from_built_in = true;
  /// From a constants file. They take the place of the base's.
  Values stated{};
  /// The settings and the figures of each run, and the workloads' texts by the names that runs use.
  std::vector<Cells> runs{};
  Cells workloads{};

  // Fitted to the runs.
  Values offsets{};
  std::map<std::string, Envelope, std::less<>> coverage{};
  ErrorRanges error_ranges{};
  /// They were fitted under another base, so a Session fits them again.
  bool is_stale = false;
};

/// Everything that was learnt. An empty model is the physical model alone.
/// A scope is a named set of queries, such as one architecture: see docs/model.md.
struct Model {
  /// By scope. A query's constants are shifted by the offsets of all its scopes.
  std::map<std::string, learn::ConstantOffsets, std::less<>> offsets;
  std::vector<Layer> layers;
  /// The `p_*` columns that follow the fixed features.
  std::vector<std::string> parameter_names;
  /// By target and scope: what was measured. This decides `basis`.
  std::map<std::string, Envelope, std::less<>> coverage;
  /// By target, basis and scope.
  ErrorRanges error_ranges;
  JobModel jobs;
  /// Devices from users' files, so that the model can be used without those files.
  std::vector<DeviceFields> devices;
  /// By chip scope. Boards of that chip with no such rows rank their tiles as this one did.
  std::map<std::string, TileReference, std::less<>> tile_references;
  /// When present, it answers instead of all the above.
  std::optional<PaperModel> paper;
  /// The rows that it was fitted to. Null for one that cannot be fitted again.
  std::shared_ptr<const History> history;
  /// It was stored under another base, and was fitted again as it was read.
  bool was_refitted = false;
  /// Null for today's physical model and catalogue.
  const FrozenBase* frozen_base = nullptr;
};

/// Whether the model learnt from any row of the query's device and dtype.
bool has_measurements(const Model& model, const Query& query);

/// A query, without its sizes, for each device, dtype and family that the model learnt from.
std::vector<Query> measured_kinds(const Model& model, const Catalogue& catalogue);

/// Each feature's share of the fall in loss, largest first.
std::vector<std::pair<std::string, double>> feature_importance(const Model& model, Target target);

}  // namespace gemmcast
