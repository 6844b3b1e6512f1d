#include "gemmcast/system/software.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "embedded.hpp"
#include "gemmcast/error.hpp"
#include "least_error.hpp"

namespace gemmcast::system {
namespace {

Software with_table(Software software, TableReader& table) {
  const std::vector<SoftwareConstant> constants = constants_of(software);
  while (table.next())
    set_constant(constants, to_lower(table.text(table.column("constant"))), table);
  return software;
}

}  // namespace

void set_constant(const std::vector<SoftwareConstant>& constants, const std::string& name,
                  const TableReader& table) {
  const auto found = std::ranges::find(constants, name, &SoftwareConstant::name);
  if (found == constants.end()) table.fail("unknown constant " + quote(name));
  std::optional<double> value;
  try {
    value = table.number(table.column("value"));
  } catch (const InputError& error) {
    table.fail(error.what());
  }
  if (!value || *value < 1e-6 || *value > 1e6)
    table.fail(name + " must be from 0.000001 to 1000000");
  *found->value = *value;
}

std::vector<SoftwareConstant> constants_of(Software& software) {
  std::vector<SoftwareConstant> all;
  for (const auto& [group, stack] : {std::pair{"eager.", &software.eager},
                                     {"compiled.", &software.compiled},
                                     {"cpu.", &software.cpu}}) {
    StackConstants& c = *stack;
    // No CPU's rows are built in, so its values are far less sure.
    const double widening = stack == &software.cpu ? 2.5 : 1;
    for (const SoftwareConstant& one : std::initializer_list<SoftwareConstant>{
             {"dispatch_us", &c.dispatch_us, 0.5},
             {"kernel_us", &c.kernel_us, 0.3},
             {"sequence_us", &c.sequence_us, 0.7},
             {"gemm_cost", &c.gemm_cost, 0.1},
             {"convolution_cost", &c.convolution_cost, 0.15},
             {"pointwise_cost", &c.pointwise_cost, 0.15},
             {"winograd_cost", &c.winograd_cost, 0.2},
             {"layout_passes", &c.layout_passes, 0.3},
             {"stream_share", &c.stream_share, 0.1},
             {"reduction_share", &c.reduction_share, 0.25},
             {"depthwise_share", &c.depthwise_share, 0.4},
             {"attention_share", &c.attention_share, 0.15},
             {"cache_gain", &c.cache_gain, 0.3},
             {"fresh_page_passes", &c.fresh_page_passes, 0.5},
             {"backward_passes", &c.backward_passes, 0.25},
             {"backward_convolution_cost", &c.backward_convolution_cost, 0.2},
             {"dequantize_cost", &c.dequantize_cost, 0.2},
             {"power_gain", &c.power_gain, 0.2}}) {
      all.push_back({group + one.name, one.value, widening * one.log_spread});
    }
  }
  ServerConstants& s = software.server;
  all.insert(all.end(), {{"server.overlap_share", &s.overlap_share, 0.5},
                         {"server.interference", &s.interference, 0.7},
                         {"server.straggler_share", &s.straggler_share, 0.7},
                         {"server.staged_gb_s", &s.staged_gb_s, 0.5},
                         {"server.staged_decay", &s.staged_decay, 0.3}});
  return all;
}

Software starting_software() {
  const StackConstants eager{.dispatch_us = 20,
                             .kernel_us = 3,
                             .sequence_us = 20,
                             .gemm_cost = 1,
                             .convolution_cost = 1.1,
                             .pointwise_cost = 1.1,
                             .winograd_cost = 0.65,
                             .layout_passes = 1.5,
                             .stream_share = 0.85,
                             .reduction_share = 0.6,
                             .depthwise_share = 0.4,
                             .attention_share = 0.65,
                             .cache_gain = 2,
                             .fresh_page_passes = 1,
                             .backward_passes = 1.4,
                             .backward_convolution_cost = 1.15,
                             .dequantize_cost = 1.2,
                             .power_gain = 1};
  Software software{eager,
                    eager,
                    eager,
                    {.overlap_share = 0.7,
                     .interference = 0.3,
                     .straggler_share = 0.01,
                     .staged_gb_s = 5,
                     .staged_decay = 1}};
  software.compiled.dispatch_us = 2;
  software.compiled.kernel_us = 2;
  StackConstants& cpu = software.cpu;
  cpu.dispatch_us = 15;
  cpu.winograd_cost = 1;
  cpu.layout_passes = 2;
  cpu.reduction_share = 0.2;
  cpu.depthwise_share = 0.3;
  cpu.fresh_page_passes = 6;
  return software;
}

const Software& built_in_software() {
  static const Software software = [] {
    TableReader table("software.csv", std::string(embedded::software_csv()), {"constant", "value"});
    return with_table(starting_software(), table);
  }();
  return software;
}

Software read_software(const std::string& path) {
  TableReader table(path, {"constant", "value"});
  return with_table(built_in_software(), table);
}

std::string to_csv(Software software) {
  std::string text = "constant,value\n";
  for (const SoftwareConstant& constant : constants_of(software))
    text += fmt::format("{},{:.4g}\n", constant.name, *constant.value);
  return text;
}

}  // namespace gemmcast::system
