#include "model.hpp"

#include <algorithm>

#include "family.hpp"
#include "ops/gemm/paper.hpp"

namespace gemmcast {

std::string_view to_string(Target target) {
  static constexpr std::array<std::string_view, 4> kNames{"runtime_ms", "power_w", "energy_j",
                                                          "tflops"};
  return kNames[static_cast<std::size_t>(target)];
}

std::optional<double> measured_value(const Measurement& row, Target target) {
  switch (target) {
    case Target::runtime: return row.runtime_ms;
    case Target::power: return row.power_w;
    case Target::energy:
      return row.power_w ? std::optional(*row.power_w * row.runtime_ms * 1e-3) : std::nullopt;
    case Target::throughput: {
      const double operations = learn::family_of(row.query).operations(row.query);
      return operations > 0 ? std::optional(operations / (row.runtime_ms * 1e9)) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<double> predicted_value(const Prediction& prediction, Target target) {
  switch (target) {
    case Target::runtime: return prediction.runtime_ms;
    case Target::power: return prediction.power_w;
    case Target::energy: return prediction.energy_j;
    case Target::throughput:
      return prediction.tflops > 0 ? std::optional(prediction.tflops) : std::nullopt;
  }
  return std::nullopt;
}

std::vector<std::pair<std::string, double>> feature_importance(const Model& model, Target target) {
  std::vector<std::pair<std::string, double>> shares;
  const auto add = [&](const std::vector<float>& gains) {
    for (std::size_t feature = 0; feature < gains.size(); ++feature)
      shares.at(feature).second += gains[feature];
  };
  if (model.paper) {
    for (const std::string_view name : paper_feature_names()) shares.emplace_back(name, 0);
    if (const auto& trees = model.paper->forests[static_cast<std::size_t>(target)])
      add(trees->importance);
  } else if (!model.layers.empty()) {
    // Of the first family, and of those that share its features.
    const auto features_of = [](const Layer& layer) {
      return learn::family_of_scope(layer.scope).features();
    };
    const auto features = features_of(model.layers.front());
    for (const std::string_view name : features) shares.emplace_back(name, 0);
    for (const std::string& name : model.parameter_names) shares.emplace_back(name, 0);
    for (const Layer& layer : model.layers) {
      if (layer.target == target && features_of(layer).data() == features.data())
        add(layer.trees.gains);
    }
  }
  std::erase_if(shares, [](const auto& share) { return share.second <= 0; });
  double total = 0;
  for (const auto& share : shares) total += share.second;
  for (auto& share : shares) share.second /= total;
  std::stable_sort(shares.begin(), shares.end(),
                   [](const auto& left, const auto& right) { return left.second > right.second; });
  return shares;
}

}  // namespace gemmcast
