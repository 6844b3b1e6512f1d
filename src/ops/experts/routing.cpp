#include "routing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "experts.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::ops::experts {
namespace {

/// How the rows of one expert are distributed.
struct Spread {
  double touched_share, deviation, most_rows;
};

/// The expected largest of that many normal values, within 5% up to a thousand.
double largest_of(double count) { return 0.8 * std::pow(std::log(count), 0.76); }

Spread random_spread(double tokens, double experts, double mean_rows) {
  const double chance = mean_rows / tokens;
  const double deviation = std::sqrt(mean_rows * (1 - chance));
  return {1 - std::pow(1 - chance, tokens), deviation, mean_rows + largest_of(experts) * deviation};
}

/// As aiconfigurator draws them: from a bounded Pareto law, scaled to the rows and rounded.
Spread power_law_spread(double tokens, double experts, double mean_rows, double exponent) {
  const double log_range = std::log(mean_rows > 1 ? std::max(0.8 * tokens, 1.5) : 200);
  // Of x to the power, less the exponent, from 1 to the bound.
  const auto integral = [&](double power, double log_bound) {
    const double rise = power + 1 - exponent;
    return rise == 0 ? log_bound : std::expm1(rise * log_bound) / rise;
  };
  const double total = integral(0, log_range);
  const double mean = integral(1, log_range) / total;
  const double scale = mean_rows / mean;
  const double below = total * experts / (experts + 1);
  const double log_largest =
      exponent == 1 ? below : std::log1p((1 - exponent) * below) / (1 - exponent);
  const double rounded_away =
      integral(0, std::clamp(std::log(0.5 / scale), 0.0, log_range)) / total;
  // What rounding loses goes to the busiest experts, one row each.
  return {std::max(1 - rounded_away, std::min(mean_rows, 0.15)),
          scale * std::sqrt(std::max(0.0, integral(2, log_range) / total - mean * mean)),
          scale * std::exp(log_largest)};
}

}  // namespace

Routing parse_routing(std::string_view text) {
  constexpr std::string_view kPowerLaw = "power-law-";
  std::string name = to_lower(trim(text));
  std::ranges::replace(name, '_', '-');
  if (name == "balanced") return {};
  if (name == "random") return {Routing::Kind::random};
  const double exponent =
      name.starts_with(kPowerLaw) ? parse_number(name.substr(kPowerLaw.size())).value_or(0) : 0;
  if (exponent > 0 && exponent <= 10) return {Routing::Kind::power_law, exponent};
  throw InputError(fmt::format(
      "unknown routing {}: use balanced, random, or power-law-A with A above 0 and up to 10",
      quote(text)));
}

std::string routing_text(const Routing& routing) {
  return routing.kind == Routing::Kind::power_law ? fmt::format("power-law-{}", routing.exponent)
         : routing.kind == Routing::Kind::random  ? "random"
                                                  : "balanced";
}

Load busiest_load(const Shape& shape) {
  const auto tokens = static_cast<double>(shape.tokens);
  const auto experts = static_cast<double>(shape.experts);
  const auto ranks = static_cast<double>(shape.expert);
  const double all_rows = tokens * static_cast<double>(shape.active);
  const double mean_rows = all_rows / experts;
  const double held = experts / ranks;
  if (shape.routing.kind == Routing::Kind::balanced || shape.active == shape.experts) {
    const double rows = std::ceil(all_rows / ranks);
    return {rows, std::min(held, rows), std::ceil(mean_rows)};
  }
  const Spread spread = shape.routing.kind == Routing::Kind::random
                            ? random_spread(tokens, experts, mean_rows)
                            : power_law_spread(tokens, experts, mean_rows, shape.routing.exponent);
  // A token meets an expert once at most, and meets `active` of them.
  const double most_rows = std::clamp(spread.most_rows, std::ceil(mean_rows), tokens);
  const double share =
      std::clamp(spread.touched_share, mean_rows / tokens, std::min(mean_rows, 1.0));
  const double touch_deviation = std::sqrt(share * (1 - share));
  const double deviation = std::max(
      touch_deviation, std::min(spread.deviation, std::sqrt(mean_rows * (tokens - mean_rows))));
  const double luck = largest_of(ranks);
  // The rank is lucky all round, or it has the busiest expert and some luck with the rest.
  const double rows =
      std::min({std::max(held * mean_rows + luck * deviation * std::sqrt(held),
                         most_rows + (held - 1) * (all_rows - most_rows) / (experts - 1) +
                             0.4 * luck * deviation * std::sqrt(held - 1)),
                all_rows, held * tokens});
  const double touched = held * share + 0.7 * luck * touch_deviation * std::sqrt(held);
  return {rows, std::max(1.0, std::min({touched, held, rows})), most_rows};
}

}  // namespace gemmcast::ops::experts
