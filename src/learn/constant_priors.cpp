#include "constant_priors.hpp"

namespace gemmcast::learn {
namespace {

/// How far each kind of constant may move in a scope, against its own log_spread.
/// By ConstantKind: timing method, kernel, memory, power, scaling law.
std::array<double, 5> freedom_in(Scope scope) {
  switch (scope) {
    // Most rows have no power, and timings alone can bend the power laws out of all sense.
    case Scope::unit: return {0.5, 1, 1, 0.4, 0.3};
    case Scope::regime: return {1, 0.1, 0.3, 0.1, 0};
    case Scope::variant: return {0, 0.5, 0.2, 0.5, 0};
    case Scope::kernels: return {0.3, 0.7, 0.2, 0.3, 0};
    case Scope::size_class: return {0.2, 0.2, 0, 0, 0};
    case Scope::hardware_architecture: return {0.1, 0, 0.7, 0.7, 0};
    case Scope::hardware: return {0.2, 0, 0.5, 0.5, 0};
    case Scope::pipeline: return {0.1, 0.5, 0.3, 0.2, 0};
    case Scope::generation_size_class: return {0.2, 0.5, 0.2, 0.2, 0};
    case Scope::architecture: return {0.1, 0.35, 0.2, 0.3, 0};
    case Scope::architecture_regime: return {0.5, 0.2, 0.2, 0.1, 0};
    case Scope::chip: return {0, 0.3, 0.1, 0.1, 0};
    case Scope::chip_regime: return {0.6, 0.2, 0.3, 0.1, 0};
    case Scope::device_variant: return {0, 0.2, 0.1, 0.3, 0};
    case Scope::device: return {0.1, 0.2, 0.1, 0.1, 0};
    case Scope::series_size_class: return {0.3, 0.2, 0.4, 0.2, 0};
    default: return {};
  }
}

double widening(Scope scope, physics::ConstantKind kind, const Measurement& row, bool device_only) {
  const bool is_method = kind == physics::ConstantKind::timing_method;
  const Family& family = family_of(row.query);
  const Traits traits = family.traits(row.query);
  double factor = 1;
  // An unknown kernel may be a hundred times off the peak, which no library is.
  if (!traits.is_library) factor *= scope == Scope::kernels || device_only ? 5 : 2;
  const bool is_narrow = scope >= Scope::chip_regime || scope == Scope::architecture_regime;
  if (traits.tiles_belong_to_chip && kind == physics::ConstantKind::kernel && is_narrow &&
      !device_only)
    return 0;
  factor *= family.prior_widening(kind);
  // In calibration a few scopes must do the work of all, and the user's method is unknown.
  if (device_only) factor *= is_method ? 3 : 1.5;
  // The values of the operands, which no column gives, can halve the power.
  if (kind == physics::ConstantKind::power && row.power_w && !row.has_lagging_power &&
      family.estimates_power() && scope == Scope::series_size_class)
    factor *= 20;
  // The series absorbs the flush, so that it does not pass for a trait of the regime.
  if (scope == Scope::series_size_class && row.has_flushed_events) factor *= is_method ? 8 : 4;
  return factor;
}

}  // namespace

bool may_inform(Scope scope, const Query& query, bool device_only) {
  const bool is_within_one_device = scope == Scope::hardware || scope >= Scope::device;
  const bool is_shared_between_families =
      scope == Scope::device_variant || (scope < Scope::pipeline && scope != Scope::kernels);
  return (is_within_one_device || !device_only) &&
         (family_of(query).traits(query).is_library || !is_shared_between_families);
}

physics::ConstantOffsets prior_spreads(Scope scope, const Measurement& row, bool device_only) {
  physics::ConstantOffsets spreads{};
  const std::vector<Constant>& constants = family_of(row.query).constants();
  for (std::size_t index = 0; index < constants.size(); ++index) {
    const Constant& info = constants[index];
    spreads[index] = info.log_spread * freedom_in(scope)[static_cast<std::size_t>(info.kind)] *
                     widening(scope, info.kind, row, device_only);
  }
  return spreads;
}

}  // namespace gemmcast::learn
