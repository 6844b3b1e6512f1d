#include "scopes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace gemmcast::learn {

std::string Family::traits_key(const Query& query) const {
  const Traits own = traits(query);
  return fmt::format("{}|{}|{}|{}", own.unit, own.variant, own.kernels, own.size_class);
}

bool runs_engine_kernels(const Query& query) {
  return query.engine && family_of(query).traits(query).has_engine_kernels;
}

std::string context_key(const Query& query) {
  const Family& family = family_of(query);
  return fmt::format("{}{}\n{}|{}|{}|{}|{}", family.key_prefix(), query.device->name,
                     to_string(query.regime), to_string(timer_of(query)),
                     query.engine ? to_string(*query.engine) : "", query.lab,
                     family.traits_key(query));
}

const Family& family_of_scope(std::string_view key) {
  return **std::ranges::max_element(families(), {}, [&](const Family* family) {
    return key.starts_with(family->key_prefix()) ? std::ssize(family->key_prefix()) : -1;
  });
}

std::string scope_key(Scope scope, const Query& query) {
  const Device& device = *query.device;
  const Architecture& chip = device.architecture;
  const Family& family = family_of(query);
  const Traits traits = family.traits(query);
  const std::string_view unit = traits.unit;
  const std::string_view variant = traits.variant;
  const std::string_view kernels = traits.kernels;
  const std::string_view size_class = traits.size_class;
  const std::string_view regime = to_string(query.regime);
  const std::string_view engine = query.engine ? to_string(*query.engine) : "";
  // Families share nothing, as their constants mean different things.
  const auto key = [&](std::initializer_list<std::string_view> parts) {
    return fmt::format("{}{}", family.key_prefix(), fmt::join(parts, "|"));
  };
  switch (scope) {
    case Scope::unit: return key({"engine", unit});
    case Scope::regime: return key({"regime", regime});
    case Scope::variant: return key({"dtype", unit, variant});
    case Scope::kernels: return key({"family", unit, kernels});
    case Scope::size_class: return key({"batching", unit, size_class});
    case Scope::hardware_architecture: return key({"hardware-architecture", chip.name});
    case Scope::pipeline:
      return key({"pipeline", unit, chip.has_async_pipeline ? "async" : "sync", kernels});
    case Scope::architecture_regime: return key({"architecture", chip.name, unit, kernels, regime});
    case Scope::hardware: return key({"hardware", device.name});
    case Scope::generation: return key({"generation", chip.library_generation, unit, kernels});
    case Scope::generation_size_class:
      return key({"generation", chip.library_generation, unit, kernels, size_class});
    case Scope::architecture: return key({"architecture", chip.name, unit, kernels});
    case Scope::chip:
      return key({"chip", chip.name, std::to_string(device.sm_count), variant, kernels});
    case Scope::chip_regime:
      return key({"chip", chip.name, std::to_string(device.sm_count), variant, kernels, regime});
    case Scope::device: return key({"device", device.name, variant, kernels});
    case Scope::series: return key({"series", device.name, variant, kernels, regime});
    case Scope::series_size_class:
      return key({"series", device.name, variant, kernels, regime, size_class});
    case Scope::device_variant: return key({"device-dtype", device.name, variant});
    case Scope::timer: return key({"timer", regime, to_string(timer_of(query))});
    case Scope::generation_variant:
      return key({"generation-dtype", chip.library_generation, variant, kernels});
    case Scope::lab: return key({"lab", std::to_string(query.lab)});
    case Scope::lab_device: return key({"lab", std::to_string(query.lab), device.name});
    case Scope::lab_series:
      return key({"lab", std::to_string(query.lab), device.name, variant, kernels, regime,
                  size_class, engine});
    case Scope::engine: return key({"own", engine, unit, kernels});
    case Scope::engine_generation:
      return key({"own-generation", engine, chip.library_generation, unit, kernels});
    case Scope::engine_architecture:
      return key({"own-architecture", engine, chip.name, unit, kernels});
    case Scope::engine_class:
      return key({"own-class", engine, chip.name, variant, kernels, size_class});
    case Scope::engine_target:
      return key({"own-target", engine, chip.compute_capability, unit, kernels});
    case Scope::engine_device:
      return key({"own-device", engine, device.name, unit, kernels, regime});
    case Scope::engine_layer:
      return key({"own-layer", engine, chip.name, unit, kernels,
                  fmt::format("{:x}", fmt::join(family.sizes(query).fixed, "|"))});
  }
  return {};
}

bool same_context(const Query& left, const Query& right) {
  const Family& family = family_of(left);
  return left.device == right.device && &family == &family_of(right) &&
         left.regime == right.regime && timer_of(left) == timer_of(right) &&
         left.engine == right.engine && left.lab == right.lab && family.same_traits(left, right);
}

std::vector<Rows> group_by_family(const Rows& rows) {
  std::vector<Rows> groups;
  for (const Family* family : families()) {
    Rows own = rows;
    std::erase_if(own, [&](const Measurement* row) { return &family_of(row->query) != family; });
    if (!own.empty()) groups.push_back(std::move(own));
  }
  return groups;
}

std::vector<std::vector<std::size_t>> group_by_context(const Rows& rows) {
  std::vector<std::vector<std::size_t>> groups;
  std::unordered_map<std::string, std::size_t> group_of_key;
  std::size_t group = 0;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    if (index == 0 || !same_context(rows[index]->query, rows[index - 1]->query)) {
      group =
          group_of_key.try_emplace(context_key(rows[index]->query), groups.size()).first->second;
      if (group == groups.size()) groups.emplace_back();
    }
    groups[group].push_back(index);
  }
  return groups;
}

ConstantOffsets offsets_for(const Model& model, const Query& query) {
  ConstantOffsets total{};
  for (const Scope scope : kConstantScopes) {
    const auto found = model.offsets.find(scope_key(scope, query));
    if (found == model.offsets.end()) continue;
    for (std::size_t index = 0; index < total.size(); ++index) total[index] += found->second[index];
  }
  return total;
}

std::unique_ptr<Physics> physics_for(const Model& model, const Query& like) {
  return physics_with(model, like, offsets_for(model, like));
}

std::unique_ptr<Physics> physics_with(const Model& model, const Query& like,
                                      const ConstantOffsets& offsets) {
  auto frozen = model.frozen_base != nullptr ? model.frozen_base->physics(like, offsets) : nullptr;
  return frozen ? std::move(frozen) : family_of(like).physics(like, offsets);
}

std::string coverage_key(Target target, Scope scope, const Query& query) {
  return fmt::format("{}|{}", to_string(target), scope_key(scope, query));
}

}  // namespace gemmcast::learn
