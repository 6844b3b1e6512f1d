#include "gemmcast/system/fitting.hpp"

#include "least_error.hpp"

namespace gemmcast::system {
namespace {

std::string_view group_of(const Observation& observation) {
  const Run& run = observation.plan.run();
  return observation.figure == Observation::Figure::speed_up ? "server."
         : run.device->is_cpu()                              ? "cpu."
         : run.stack == Stack::eager                         ? "eager."
                                                             : "compiled.";
}

}  // namespace

Software fit_software(const std::vector<const Observation*>& observations, const Software& start) {
  Software software = start;
  // The server's come last, as they rest on the stacks' times.
  for (const std::string_view group : {"eager.", "compiled.", "cpu.", "server."}) {
    std::vector<const Observation*> own = observations;
    std::erase_if(
        own, [&](const Observation* one) { return one->weight == 0 || group_of(*one) != group; });
    if (own.empty()) continue;
    std::vector<SoftwareConstant> constants = constants_of(software);
    std::erase_if(constants,
                  [&](const SoftwareConstant& one) { return !one.name.starts_with(group); });
    std::vector<double> weights;
    weights.reserve(own.size());
    for (const Observation* one : own) weights.push_back(one->weight);
    fit_to_least_error(constants, weights, group == "cpu." ? 0.15 : 0.08,
                       [&](std::span<double> errors) {
                         for (std::size_t at = 0; at < own.size(); ++at)
                           errors[at] = own[at]->predicted(software) / own[at]->measured - 1;
                       });
  }
  return software;
}

}  // namespace gemmcast::system
