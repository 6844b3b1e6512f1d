#include "gemmcast/workload.hpp"

#include <algorithm>
#include <tuple>

namespace gemmcast::workload {

void Workload::add(Operation operation) {
  const auto same = std::ranges::find_if(operations, [&](const Operation& known) {
    return std::tie(known.form, known.parameters, known.shard, known.is_training_only, known.part,
                    known.weights) == std::tie(operation.form, operation.parameters,
                                               operation.shard, operation.is_training_only,
                                               operation.part, operation.weights);
  });
  if (same != operations.end()) {
    same->count += operation.count;
  } else if (operation.count > 0) {
    operations.push_back(std::move(operation));
  }
}

double Workload::parameters() const {
  double total = 0;
  for (const Operation& operation : operations)
    total += static_cast<double>(operation.count) * static_cast<double>(operation.parameters);
  return total;
}

double Workload::forward_macs(std::int64_t tokens) const {
  const auto product = [](auto... sizes) { return (1.0 * ... * static_cast<double>(sizes)); };
  double total = 0;
  for (const Operation& operation : operations) {
    double macs = 0;
    if (const auto* layer = std::get_if<MatMul>(&operation.form)) {
      macs = product(layer->m, layer->n, layer->k, std::max<std::int64_t>(layer->pairs, 1),
                     layer->active, layer->is_pooled ? 1 : tokens);
    } else if (const auto* conv = std::get_if<Convolution>(&operation.form)) {
      macs = product(conv->out_height, conv->out_width, conv->out_channels,
                     conv->in_channels / conv->groups, conv->kernel_height, conv->kernel_width,
                     tokens);
    } else if (const auto* attention = std::get_if<Attention>(&operation.form)) {
      const std::int64_t keys =
          (attention->keys > 0 ? attention->keys : tokens) / attention->compression;
      const std::int64_t most = std::max(attention->window, attention->selected);
      macs = product(attention->queries > 0 ? attention->queries : tokens,
                     most > 0 ? std::min(keys, most) : keys, attention->heads,
                     attention->head_dim + attention->value_dim);
    }
    if (!operation.is_training_only) total += macs * static_cast<double>(operation.count);
  }
  return total;
}

std::vector<std::string> Workload::uncosted() const {
  std::vector<std::string> names;
  for (const Operation& operation : operations) {
    if (const auto* unknown = std::get_if<Uncosted>(&operation.form))
      names.push_back(operation.name == unknown->kind
                          ? operation.name
                          : operation.name + " (" + unknown->kind + ")");
  }
  return names;
}

}  // namespace gemmcast::workload
