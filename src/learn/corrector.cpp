#include "corrector.hpp"

#include <algorithm>
#include <cmath>

#include "scopes.hpp"

namespace gemmcast::learn {
namespace {

void add_layer(const Layer& layer, float output, Corrected& corrected) {
  corrected.log_corrections[static_cast<std::size_t>(layer.target)] +=
      fade(layer.envelope, corrected.description.position) * output;
}

void settle(Corrected& corrected) {
  corrected.runtime_ms =
      corrected.description.estimate.runtime_ms * std::exp(corrected.log_corrections[0]);
}

}  // namespace

Description describe(const Query& query, const Physics& physics,
                     const std::vector<std::string>& parameter_names, std::span<float> features) {
  const Family& family = family_of(query);
  const Description description{physics.estimate(query), family.position_of(query)};
  physics.describe(query, description.estimate, features);
  std::size_t next = family.features().size();
  for (const std::string& name : parameter_names) {
    const std::optional<double> value = query.kernel.parameter(name);
    features[next++] = static_cast<float>(
        std::clamp(value ? *value : family.unstated_parameter(query, name), -1e30, 1e30));
  }
  return description;
}

double fade(const Envelope& envelope, const Position& position) {
  // Nine tenths are left one doubling out, and a fiftieth six doublings out.
  const double distance = envelope.size_distance(position) / 3;
  return distance == 0 ? 1 : std::exp(-distance * distance);
}

std::unique_ptr<Corrector> Family::corrector(const Model& model, const Query& like) const {
  return std::make_unique<Corrector>(model, like);
}

Corrector::Corrector(const Model& model, const Query& like)
    : m_like(like), m_parameter_names(model.parameter_names), m_physics(physics_for(model, like)) {
  for (const Scope scope : kLayerScopes) {
    const std::string key = scope_key(scope, like);
    for (const Layer& layer : model.layers) {
      if (layer.scope == key) m_layers.push_back(&layer);
    }
  }
}

Corrected Corrector::correct(const Query& query) const {
  std::array<float, forest::BoostedTrees::kMostFeatures> features{};
  Corrected corrected{describe(query, *m_physics, m_parameter_names, features)};
  for (const Layer* layer : m_layers) add_layer(*layer, layer->trees.predict(features), corrected);
  settle(corrected);
  return corrected;
}

std::vector<Corrected> Corrector::correct(std::span<const Query* const> queries) const {
  // Trees take rows 32 at a time, however few there are.
  constexpr std::size_t kFewestForBatch = 8;
  std::vector<Corrected> all;
  all.reserve(queries.size());
  if (queries.size() < kFewestForBatch) {
    for (const Query* query : queries) all.push_back(Corrector::correct(*query));
    return all;
  }
  forest::Matrix features(queries.size(),
                          family_of(m_like).features().size() + m_parameter_names.size());
  for (std::size_t at = 0; at < queries.size(); ++at)
    all.push_back({describe(*queries[at], *m_physics, m_parameter_names, features.row(at))});
  for (const Layer* layer : m_layers) {
    const std::vector<float> outputs = layer->trees.predict(features);
    for (std::size_t at = 0; at < queries.size(); ++at) add_layer(*layer, outputs[at], all[at]);
  }
  for (Corrected& corrected : all) settle(corrected);
  return all;
}

}  // namespace gemmcast::learn
