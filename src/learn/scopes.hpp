#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "family.hpp"

namespace gemmcast::learn {

/// The sets of queries that share what is learnt. Model files hold the keys, so neither these
/// nor `scope_key` may change meaning.
enum class Scope : std::uint8_t {
  unit,
  regime,
  variant,
  kernels,
  size_class,
  hardware_architecture,
  hardware,
  /// From here on, a scope holds one kind of kernels only.
  pipeline,
  generation,
  generation_size_class,
  architecture,
  architecture_regime,
  /// One architecture and SM count: these choose the same kernels and have the same waves.
  chip,
  chip_regime,
  device,
  /// One device, variant and kind of kernels in one regime.
  series,
  series_size_class,
  /// One device and variant, over all libraries.
  device_variant,
  /// One timer in one regime.
  timer,
  generation_variant,
  /// Who measured: a numbered lab, or a user. What is fitted for a numbered lab is left behind.
  lab,
  lab_device,
  /// One context of that lab. An engine's kernels and dispatch are told apart here too.
  lab_series,
  /// From here on, one engine's own kernels.
  engine,
  engine_generation,
  engine_architecture,
  /// One variant and size class on one architecture.
  engine_class,
  /// One compute capability, for which its kernels are compiled.
  engine_target,
  /// One device in one regime.
  engine_device,
  /// One model's layer on one architecture. No other scope divides a context.
  engine_layer,
};

/// Whether the query names an engine that brings kernels of its own.
bool runs_engine_kernels(const Query& query);

std::string scope_key(Scope scope, const Query& query);

inline constexpr std::array kConstantScopes{Scope::unit,
                                            Scope::regime,
                                            Scope::variant,
                                            Scope::kernels,
                                            Scope::size_class,
                                            Scope::hardware_architecture,
                                            Scope::hardware,
                                            Scope::pipeline,
                                            Scope::generation_size_class,
                                            Scope::architecture,
                                            Scope::architecture_regime,
                                            Scope::chip,
                                            Scope::chip_regime,
                                            Scope::device_variant,
                                            Scope::device,
                                            Scope::series_size_class,
                                            Scope::timer,
                                            Scope::generation_variant,
                                            Scope::lab,
                                            Scope::lab_device,
                                            Scope::lab_series,
                                            Scope::engine,
                                            Scope::engine_generation,
                                            Scope::engine_architecture,
                                            Scope::engine_class,
                                            Scope::engine_target,
                                            Scope::engine_device};

/// From the widest to the narrowest. Each layer learns what those before it left.
inline constexpr std::array kLayerScopes{
    Scope::kernels,    Scope::generation,          Scope::chip,          Scope::device,
    Scope::lab_series, Scope::engine_architecture, Scope::engine_device, Scope::engine_layer};

/// Whether two queries lie in all the same scopes and can share their Physics.
bool same_context(const Query& left, const Query& right);
std::string context_key(const Query& query);
/// Indices into `rows`, in groups with the same context, in order of first appearance.
std::vector<std::vector<std::size_t>> group_by_context(const Rows& rows);

ConstantOffsets offsets_for(const Model& model, const Query& query);
std::unique_ptr<Physics> physics_for(const Model& model, const Query& like);
std::unique_ptr<Physics> physics_with(const Model& model, const Query& like,
                                      const ConstantOffsets& offsets);

/// Each family's rows, for those that have any.
std::vector<Rows> group_by_family(const Rows& rows);

std::string coverage_key(Target target, Scope scope, const Query& query);

}  // namespace gemmcast::learn
