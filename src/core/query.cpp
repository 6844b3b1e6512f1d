#include "gemmcast/query.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

void check_dtype(const Device& device, Dtype dtype) {
  if (device.peak_tflops(dtype)) return;
  std::vector<std::string_view> offered;
  for (const Dtype other : kDtypes) {
    if (device.peak_tflops(other)) offered.push_back(to_string(other));
  }
  throw InputError(fmt::format("{} does not support dtype {}; it has {}", device.name,
                               to_string(dtype), fmt::join(offered, ", ")));
}

void check_clock(const Device& device, double clock_mhz) {
  constexpr double kLowestMhz = 100;
  // Consumer boards pass their nominal boost clock by up to 30% unaided.
  const double highest_mhz = std::round(1.35 * device.boost_mhz);
  if (clock_mhz >= kLowestMhz && clock_mhz <= highest_mhz) return;
  throw InputError(fmt::format("a clock of {:g} MHz is impossible on {}: use {:g} to {:g} MHz",
                               clock_mhz, device.name, kLowestMhz, highest_mhz));
}

void check_kernel(const Kernel& kernel) {
  constexpr int kLargest = 65536;
  for (const auto& size :
       {kernel.tile_m, kernel.tile_n, kernel.tile_k, kernel.stages, kernel.split_k}) {
    if (size && (*size < 1 || *size > kLargest)) {
      throw InputError(fmt::format("tile sizes, stages and split_k must be from 1 to {}, not {}",
                                   kLargest, *size));
    }
  }
  if (kernel.tile_m.has_value() != kernel.tile_n.has_value()) {
    throw InputError("tile_m and tile_n must be given together");
  }
}

}  // namespace

Dtype usual_dtype(const Device& device) { return device.is_cpu() ? Dtype::fp32 : Dtype::fp16; }

Timer usual_timer(Regime regime) {
  return regime == Regime::cold   ? Timer::profiler
         : regime == Regime::call ? Timer::events
                                  : Timer::loop;
}

double peak_tflops(const Query& query) {
  const Device& device = *query.device;
  const Dtype dtype = query.gemm.dtype;
  const double tflops = device.peak_tflops(dtype).value();
  if (query.gemm.accumulator == Accumulator::fp32 ||
      (dtype != Dtype::fp16 && dtype != Dtype::fp8) ||
      std::ranges::count(device.architecture.tensor_core_dtypes, Dtype::int8) == 0)
    return tflops;
  // GeForce boards halve their tensor rate for fp32 sums only, so int8 shows the full one.
  const double full_tflops = device.peak_tflops(Dtype::int8).value_or(0) / element_bytes(dtype);
  return full_tflops > 1.5 * tflops ? full_tflops : tflops;
}

double cores_used(const Query& query) {
  const double cores = query.device->sm_count;
  return std::clamp(query.kernel.parameter(kThreadsParameter).value_or(cores), 1.0, cores);
}

double least_working_limit_w(const Device& device) {
  return std::min(std::ceil(1.25 * device.idle_w), device.min_power_limit_w);
}

void validate_power_limit(const Device& device, std::optional<double> limit_w) {
  // Partners' boards differ from the catalogue's, so a limit near its range only gets a warning.
  const double most_w = 1.5 * device.max_power_limit_w;
  if (!limit_w || (limit_w >= least_working_limit_w(device) && limit_w <= most_w)) return;
  throw InputError(fmt::format(
      "a power limit of {:g} W is impossible on {}, which takes {:g} to {:g} W{}", *limit_w,
      device.name, device.min_power_limit_w, device.max_power_limit_w,
      limit_w > most_w ? ": describe your board in a device file with a higher max_power_limit_w"
                       : ""));
}

std::optional<std::string> power_limit_warning(const Device& device,
                                               std::optional<double> limit_w) {
  if (!limit_w || device.accepts_limit(*limit_w)) return std::nullopt;
  if (device.min_power_limit_w == device.max_power_limit_w)
    return fmt::format("no power limit can be set on {}", device.name);
  return fmt::format("{} is known to take power limits of {:g} to {:g} W, so it may reject {:g} W",
                     device.name, device.min_power_limit_w, device.max_power_limit_w, *limit_w);
}

std::optional<std::string> clock_warning(const Device& device, std::optional<double> clock_mhz) {
  const double reached_mhz = std::round(device.boost_mhz * device.boost_headroom);
  if (!(clock_mhz > reached_mhz)) return std::nullopt;
  return fmt::format("{} is known to reach {:g} MHz, so it may not hold {:g} MHz", device.name,
                     reached_mhz, *clock_mhz);
}

void validate(const Query& query) {
  if (!query.device) throw InputError("no device was given");
  validate(query.gemm);
  check_dtype(*query.device, query.gemm.dtype);
  check_kernel(query.kernel);
  if (query.engine == ServingEngine::llama_cpp)
    throw InputError("llama.cpp's single kernels are not modelled: use it in plan serving");
  if (query.device->is_cpu() && (query.power_limit_w || query.sm_clock_mhz))
    throw InputError(fmt::format("{} is a CPU, whose power limit and clock are not modelled",
                                 query.device->name));
  validate_power_limit(*query.device, query.power_limit_w);
  if (query.sm_clock_mhz) check_clock(*query.device, *query.sm_clock_mhz);
}

}  // namespace gemmcast
