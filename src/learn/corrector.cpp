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
    : m_model(model),
      m_like(like),
      m_physics(physics_for(model, like)),
      m_has_own_layers(like.engine && family_of(like).traits(like).is_tuned_for_each_layer) {
  for (const Scope scope : kLayerScopes) {
    if (scope != Scope::engine_layer) add_layers(scope, like, m_layers);
  }
}

void Corrector::add_layers(Scope scope, const Query& query,
                           std::vector<const Layer*>& layers) const {
  const std::string key = scope_key(scope, query);
  for (const Layer& layer : m_model.layers) {
    if (layer.scope == key) layers.push_back(&layer);
  }
}

std::span<const Layer* const> Corrector::own_layers(const Query& query) const {
  // A long stream of ever new shapes must not fill the memory.
  constexpr std::size_t kMostRemembered = 1024;
  if (!m_has_own_layers) return {};
  if (m_own_layers.size() > kMostRemembered) m_own_layers.clear();
  const auto [place, is_new] = m_own_layers.try_emplace(family_of(query).sizes(query).fixed);
  if (is_new) add_layers(Scope::engine_layer, query, place->second);
  return place->second;
}

void Corrector::finish(const Query& query, std::span<const float> features,
                       Corrected& corrected) const {
  for (const Layer* layer : own_layers(query))
    add_layer(*layer, layer->trees.predict(features), corrected);
  corrected.runtime_ms =
      corrected.description.estimate.runtime_ms * std::exp(corrected.log_corrections[0]);
}

Corrected Corrector::correct(const Query& query) const {
  std::array<float, forest::BoostedTrees::kMostFeatures> features{};
  Corrected corrected{describe(query, *m_physics, m_model.parameter_names, features)};
  for (const Layer* layer : m_layers) add_layer(*layer, layer->trees.predict(features), corrected);
  finish(query, features, corrected);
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
                          family_of(m_like).features().size() + m_model.parameter_names.size());
  for (std::size_t at = 0; at < queries.size(); ++at)
    all.push_back({describe(*queries[at], *m_physics, m_model.parameter_names, features.row(at))});
  for (const Layer* layer : m_layers) {
    const std::vector<float> outputs = layer->trees.predict(features);
    for (std::size_t at = 0; at < queries.size(); ++at) add_layer(*layer, outputs[at], all[at]);
  }
  for (std::size_t at = 0; at < queries.size(); ++at)
    finish(*queries[at], features.row(at), all[at]);
  return all;
}

}  // namespace gemmcast::learn
