// The CUDA sample deviceQuery.

#include <fmt/format.h>

#include "data/device_file.hpp"
#include "data/gpu_listing.hpp"
#include "reading.hpp"

namespace gemmcast::importers {
namespace {

bool starts_listed_device(std::string_view line) {
  return line.starts_with("device ") && whole_number(until(line.substr(7), ":")) &&
         has(line, ": \"");
}

void read_figure(std::string_view line, GpuListing& gpu) {
  const std::string_view key = until(line, ":");
  const std::optional<double> value = parse_number(until(after(line, ":"), " -"));
  if (has(key, "multiprocessors")) {
    // `(108) Multiprocessors, (064) CUDA Cores/MP`: the zero is padding.
    gpu.sm_count = static_cast<int>(
        std::min<std::int64_t>(whole_number(until(after(key, "("), ")")).value_or(0), 1'000'000));
  }
  if (key.starts_with("integrated gpu")) gpu.is_integrated = trim(after(line, ":")) == "yes";
  if (!value || *value <= 0) return;
  if (has(key, "capability major/minor")) gpu.compute_capability = *value;
  if (key == "total amount of global memory")
    gpu.memory_bytes = parse_number(until(after(line, "("), " ")).value_or(*value * 0x1p20);
  if (key == "gpu max clock rate" || key == "gpu clock rate") gpu.clock_mhz = *value;
  if (key == "memory clock rate") gpu.memory_clock_mhz = value;
  if (key == "memory bus width") gpu.bus_bits = value;
  if (key == "l2 cache size") gpu.l2_bytes = *value;
  if (key == "total shared memory per multiprocessor") gpu.smem_per_sm_bytes = value;
}

void emit_listed(Reading& reading, std::int64_t index, const GpuListing& gpu) {
  for (const auto& [what, value] : {std::pair{"SM count", 1.0 * gpu.sm_count},
                                    {"compute capability", gpu.compute_capability},
                                    {"memory", gpu.memory_bytes}}) {
    if (value <= 0)
      throw InputError(fmt::format("the listing of {} lacks its {}", quote(gpu.name), what));
  }
  const auto known = find_listed(reading.catalogue, gpu);
  const DeviceFields fields = known ? known->fields : describe_listed(reading.catalogue, gpu);
  if (!known) {
    make_device(fields);
    reading.note(
        fmt::format("deviceQuery gives no peak rates or power limit, so those of {} are estimates "
                    "({}): correct them if you know them",
                    quote(gpu.name), until(fields.at("origins"), ":")));
  }
  for (const auto& [column, text] : fields) {
    const auto count = whole_number(text);
    const auto number = is_device_figure(column) ? parse_number(text) : std::nullopt;
    reading.set(column, !number ? cell_of(text) : count ? Cell{*count} : Cell{*number});
  }
  const auto whole = [](std::optional<double> value) {
    return value > 0.0 && value < 1e18 ? Cell{static_cast<std::int64_t>(*value)} : Cell{};
  };
  reading.set("gpu", index)
      .set_text("name", gpu.name)
      .set("x_clock_mhz", whole(gpu.clock_mhz))
      .set("x_memory_clock_mhz", whole(gpu.memory_clock_mhz));
  reading.set("x_bus_bits", whole(gpu.bus_bits))
      .set("x_l2_bytes", whole(gpu.l2_bytes))
      .set("x_memory_bytes", whole(gpu.memory_bytes))
      .emit();
}

void read_device_query(Reading& reading) {
  std::optional<GpuListing> gpu;
  std::int64_t index = 0;
  while (reading.next_line()) {
    const std::string line = to_lower(reading.line());
    if (starts_listed_device(line)) {
      if (gpu) emit_listed(reading, index, *gpu);
      index = whole_number(until(std::string_view(line).substr(7), ":")).value();
      gpu = GpuListing{printable(until(after(reading.line(), "\""), "\""))};
    } else if (gpu) {
      read_figure(line, *gpu);
    }
  }
  if (!gpu) throw InputError("deviceQuery found no GPU");
  emit_listed(reading, index, *gpu);
}

}  // namespace

FileFormat device_query_format() {
  return {
      "devicequery", Kind::devices,
      fmt::format("gpu name {} x_clock_mhz x_memory_clock_mhz x_bus_bits x_l2_bytes x_memory_bytes",
                  fmt::join(device_columns(), " ")),
      [](std::string_view line) {
        return line.starts_with("cuda device query") || starts_listed_device(line);
      },
      read_device_query};
}

}  // namespace gemmcast::importers
