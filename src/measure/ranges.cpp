// Sizes, shapes and durations as the command line gives them.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "plan.hpp"

namespace gemmcast::measure {
namespace {

[[noreturn]] void refuse_as_too_many(std::string_view text) {
  throw InputError(fmt::format("{} gives over {} points", quote(text), kMostPoints));
}

}  // namespace

std::vector<std::int64_t> parse_sizes(std::string_view text, std::string_view what,
                                      bool counts_up) {
  std::vector<std::int64_t> sizes;
  for (const std::string_view item : split(text, ',')) {
    // Else 4,096 would silently be 4 and 96.
    if (item.size() > 1 && item.starts_with('0')) {
      throw InputError(fmt::format(
          "{} of {}: commas part the sizes of a list, and cannot group digits", what, quote(text)));
    }
    std::string range(item);
    if (const std::size_t dots = range.find(".."); dots != std::string::npos)
      range.replace(dots, 2, ":");
    const std::vector<std::string_view> parts = split(range, ':');
    const std::int64_t first = parse_count(parts.front(), what);
    const std::int64_t last = parts.size() > 1 ? parse_count(parts[1], what) : first;
    if (parts.size() > 3 || last < first) {
      throw InputError(fmt::format("{} of {} is not a range: write LOW:HIGH or LOW:HIGH:STEP", what,
                                   quote(item)));
    }
    const std::int64_t step = parts.size() == 3 ? parse_count(parts[2], "a step")
                              : counts_up       ? 1
                                                : 0;
    for (std::int64_t size = first;; size += step == 0 ? size : step) {
      sizes.push_back(size);
      if (sizes.size() > kMostPoints) refuse_as_too_many(text);
      if (last - size < (step == 0 ? size : step)) break;
    }
  }
  return sizes;
}

std::vector<Gemm> parse_shapes(std::string_view text) {
  if (text.find_first_of(":,") == std::string_view::npos &&
      text.find("..") == std::string_view::npos)
    return {parse_shape(text)};
  const std::string lowered = to_lower(text);
  const std::vector<std::string_view> parts = split(lowered, 'x');
  std::vector<Gemm> shapes;
  if (parts.size() == 1) {
    for (const std::int64_t size : parse_sizes(text, "a size"))
      shapes.push_back({.m = size, .n = size, .k = size});
    return shapes;
  }
  if (parts.size() != 3) {
    throw InputError(fmt::format("{} is not a range of shapes: write it as in 1:64x4096x1024,4096",
                                 quote(text)));
  }
  const auto ms = parse_sizes(parts[0], "m");
  const auto ns = parse_sizes(parts[1], "n");
  const auto ks = parse_sizes(parts[2], "k");
  if (ms.size() * ns.size() * ks.size() > kMostPoints) refuse_as_too_many(text);
  for (const std::int64_t m : ms) {
    for (const std::int64_t n : ns) {
      for (const std::int64_t k : ks) shapes.push_back({.m = m, .n = n, .k = k});
    }
  }
  return shapes;
}

double parse_duration_s(std::string_view text, std::string_view what) {
  static constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>(
      {{"ms", 1e-3}, {"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}});
  constexpr double kYearS = 365 * 86400;
  const std::string lowered = to_lower(trim(text));
  std::optional<double> total_s = parse_number(lowered);
  for (std::string_view rest = total_s ? "" : std::string_view(lowered); !rest.empty();) {
    const std::size_t unit_start = std::min(rest.find_first_not_of("0123456789."), rest.size());
    const std::size_t unit_end =
        std::min(rest.find_first_of("0123456789", unit_start), rest.size());
    const std::optional<double> count = parse_number(rest.substr(0, unit_start));
    const auto* unit = std::find_if(kUnits.begin(), kUnits.end(), [&](const auto& known) {
      return known.first == trim(rest.substr(unit_start, unit_end - unit_start));
    });
    if (!count || unit == kUnits.end()) {
      total_s.reset();
      break;
    }
    total_s = total_s.value_or(0) + *count * unit->second;
    rest.remove_prefix(unit_end);
  }
  if (!total_s || *total_s <= 0 || *total_s > kYearS) {
    throw InputError(
        fmt::format("{} must be a duration of up to a year, such as 30s, 5m or 1h30m, not {}", what,
                    quote(text)));
  }
  return *total_s;
}

}  // namespace gemmcast::measure
