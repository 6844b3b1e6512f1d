#include "layout.hpp"

#include <fmt/format.h>

#include <cmath>

#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

/// It cannot overflow, as `replica_gpus` would before the layout is checked.
double replica_size(const ParallelLayout& layout) {
  return real(layout.tensor) * real(layout.pipeline) * real(layout.context) *
         real(layout.attention_data);
}

}  // namespace

ParallelLayout LayoutChoice::as_given() const {
  ParallelLayout layout{.tensor = tensor.value_or(1),
                        .pipeline = pipeline.value_or(1),
                        .context = context.value_or(1),
                        .expert = expert.value_or(1),
                        .attention_data = attention_data.value_or(1),
                        .virtual_stages = virtual_stages.value_or(1),
                        .is_sequence_parallel = is_sequence_parallel,
                        .sharding = sharding.value_or(Sharding::none)};
  layout.gpus = gpus.value_or(std::llround(std::min(replica_size(layout), 0x1p62)));
  return layout;
}

void check_sizes(std::initializer_list<std::pair<std::string_view, double>> sizes) {
  constexpr double kMost = 0x1p24;
  for (const auto& [name, size] : sizes) {
    if (!(size >= 1 && size <= kMost))
      throw InputError(fmt::format("{} must be from 1 to {:.0f}, not {:g}", name, kMost, size));
  }
}

void check_layout(const ParallelLayout& layout) {
  check_sizes({{"tensor", real(layout.tensor)},
               {"pipeline", real(layout.pipeline)},
               {"context", real(layout.context)},
               {"expert", real(layout.expert)},
               {"attention_data", real(layout.attention_data)},
               {"virtual_stages", real(layout.virtual_stages)},
               {"gpus", real(layout.gpus)}});
  if (std::fmod(real(layout.gpus), replica_size(layout)) == 0) return;
  throw InputError(
      fmt::format("{} GPUs do not divide into groups of {} (tensor) by {} (pipeline){}",
                  layout.gpus, layout.tensor, layout.pipeline,
                  layout.context > 1 ? fmt::format(" by {} (context)", layout.context) : ""));
}

std::vector<std::int64_t> choices(std::optional<std::int64_t> given, std::int64_t most,
                                  std::int64_t multiple) {
  if (given) return {*given};
  std::vector<std::int64_t> values{1};
  for (std::int64_t value = 2; value <= most; ++value) {
    if ((value & (value - 1)) == 0 || multiple % value == 0) values.push_back(value);
  }
  return values;
}

}  // namespace gemmcast
