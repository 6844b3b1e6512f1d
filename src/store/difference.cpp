#include "difference.hpp"

#include <algorithm>
#include <span>

namespace gemmcast {
namespace {

/// The values are arrays of numbers, which are the same only if their bits are.
void keep_changes(const auto& base, auto& entries, std::vector<std::string>& dropped_keys) {
  for (const auto& [key, value] : base) {
    const auto found = entries.find(key);
    if (found == entries.end()) {
      dropped_keys.push_back(key);
    } else if (std::ranges::equal(std::as_bytes(std::span(&value, 1)),
                                  std::as_bytes(std::span(&found->second, 1)))) {
      entries.erase(found);
    }
  }
}

void add_unchanged(auto& base, auto& entries, const std::vector<std::string>& dropped_keys) {
  for (const std::string& key : dropped_keys) base.erase(key);
  entries.merge(base);
}

}  // namespace

Difference difference_from(const Model& base, const Model& model) {
  Difference difference{.added = model};
  std::vector<Layer>& layers = difference.added.layers;
  const auto is_among = [](const std::vector<Layer>& others) {
    return [&others](const Layer& layer) {
      return std::ranges::any_of(others, [&](const Layer& other) {
        return other.scope == layer.scope && other.trees.leaves == layer.trees.leaves;
      });
    };
  };
  if (std::ranges::all_of(base.layers, is_among(layers)))
    difference.kept_layers =
        static_cast<std::uint32_t>(std::erase_if(layers, is_among(base.layers)));
  keep_changes(base.offsets, difference.added.offsets, difference.dropped_keys);
  keep_changes(base.coverage, difference.added.coverage, difference.dropped_keys);
  keep_changes(base.error_ranges, difference.added.error_ranges, difference.dropped_keys);
  return difference;
}

Model joined(Model base, Difference difference) {
  Model model = std::move(difference.added);
  base.layers.resize(std::min<std::size_t>(base.layers.size(), difference.kept_layers));
  std::ranges::move(model.layers, std::back_inserter(base.layers));
  model.layers = std::move(base.layers);
  add_unchanged(base.offsets, model.offsets, difference.dropped_keys);
  add_unchanged(base.coverage, model.coverage, difference.dropped_keys);
  add_unchanged(base.error_ranges, model.error_ranges, difference.dropped_keys);
  return model;
}

}  // namespace gemmcast
