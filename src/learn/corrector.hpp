#pragma once

#include <array>
#include <vector>

#include "family.hpp"
#include "scopes.hpp"

namespace gemmcast::learn {

/// What the trees are told about one query.
struct Description {
  physics::Estimate estimate;
  Position position;
};

/// Fills `features` with the family's features and then the named parameters.
Description describe(const Query& query, const Physics& physics,
                     const std::vector<std::string>& parameter_names, std::span<float> features);

/// How much of a layer's correction applies: 1 among its rows, falling to 0 far from them.
double fade(const Envelope& envelope, const Position& position);

/// A physical estimate, and what was learnt on top of it.
struct Corrected {
  Description description;
  /// Runtime, then power.
  std::array<double, 2> log_corrections{};
  double runtime_ms = 0;
};

/// The physical model and the layers of one context.
class Corrector {
 public:
  Corrector(const Model& model, const Query& like);
  virtual ~Corrector() = default;

  [[nodiscard]] virtual Corrected correct(const Query& query) const;
  /// The same answers, several times quicker.
  [[nodiscard]] virtual std::vector<Corrected> correct(std::span<const Query* const> queries) const;

  [[nodiscard]] const Query& like() const { return m_like; }
  [[nodiscard]] const Physics& estimator() const { return *m_physics; }

 private:
  void add_layers(Scope scope, const Query& query, std::vector<const Layer*>& layers) const;
  /// Those of the model whose layer the query is.
  [[nodiscard]] std::span<const Layer* const> own_layers(const Query& query) const;
  void finish(const Query& query, std::span<const float> features, Corrected& corrected) const;

  const Model& m_model;
  Query m_like;
  std::unique_ptr<Physics> m_physics;
  std::vector<const Layer*> m_layers;
  bool m_has_own_layers;
  mutable std::map<std::array<std::uint64_t, 2>, std::vector<const Layer*>> m_own_layers;
};

}  // namespace gemmcast::learn
