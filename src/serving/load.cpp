#include "load.hpp"

#include <algorithm>
#include <numbers>

#include "forest/random.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

// A 99th percentile needs about so many requests; a short run is repeated until it has the second.
constexpr std::size_t kSteadyRequests = 10'000, kPooledRequests = 1'000;
// As the usual benchmarks send, for each client.
constexpr double kRounds = 10;
// Standard deviations, at which a length is one in a thousand.
constexpr double kLongestDeviations = 3.1;

std::size_t count_of(double size) {
  return static_cast<std::size_t>(std::clamp(std::round(size), 1.0, 1.0 * Traffic::kMostRequests));
}

/// Log-normal.
struct Lengths {
  double mean_tokens, spread;

  [[nodiscard]] double at(double deviations) const {
    const double sigma = std::sqrt(std::log1p(spread * spread));
    return mean_tokens * std::exp(sigma * (std::min(deviations, kLongestDeviations) - sigma / 2));
  }
  double draw(forest::Random& random) const {
    if (spread == 0) return mean_tokens;
    const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
    return at(radius * std::cos(2 * std::numbers::pi * random.uniform()));
  }
};

/// What made-up traffic is drawn from.
struct Pattern {
  Lengths input, output;
  double longest_tokens = HUGE_VAL;
  double rate_per_s = 1;
  Arrivals arrivals = Arrivals::poisson;
  /// Within a burst, the rate is so many times its mean. A burst has so many requests, on average.
  double burst_gain = 1, burst_requests = 1;

  /// For a rate of 1.
  double draw_gap(forest::Random& random) const {
    if (arrivals == Arrivals::even) return 1;
    const auto exponential = [&] { return -std::log(1 - random.uniform()); };
    const bool pauses = burst_gain > 1 && random.uniform() * burst_requests < 1;
    const double pause = pauses ? exponential() * burst_requests * (1 - 1 / burst_gain) : 0;
    return pause + exponential() / burst_gain;
  }
};

/// Its mean is just that.
std::vector<double> drawn(std::size_t count, double mean, const auto& draw) {
  std::vector<double> values(count);
  double total = 0;
  for (double& value : values) total += value = draw();
  for (double& value : values) value *= mean * static_cast<double>(count) / total;
  return values;
}

/// Each run has the pattern's means.
std::vector<Traffic::Request> requests_of(const Pattern& pattern, std::size_t runs,
                                          std::size_t count) {
  std::vector<Traffic::Request> requests;
  requests.reserve(runs * count);
  forest::Random of_gaps(0, 0), of_lengths(0, 1);
  double clock_s = 0;
  for (std::size_t run = 0; run < runs; ++run) {
    const auto lengths = [&](const Lengths& of) {
      return drawn(count, of.mean_tokens, [&] { return of.draw(of_lengths); });
    };
    const std::vector<double> inputs = lengths(pattern.input), outputs = lengths(pattern.output);
    const std::vector<double> gaps_s =
        drawn(count, 1 / pattern.rate_per_s, [&] { return pattern.draw_gap(of_gaps); });
    for (std::size_t at = 0; at < count; ++at) {
      const double cut = std::min(1.0, pattern.longest_tokens / (inputs[at] + outputs[at]));
      const auto tokens = [&](double length) {
        return static_cast<std::uint32_t>(
            std::clamp(cut < 1 ? std::floor(cut * length) : std::round(length), 1.0, 0x1p24));
      };
      requests.push_back({clock_s += gaps_s[at], tokens(inputs[at]), tokens(outputs[at])});
    }
  }
  return requests;
}

Pattern pattern_of(const Serving& s) {
  const Traffic::Facts facts = lengths_of(s);
  Pattern pattern{{facts.input_tokens, facts.input_spread},
                  {facts.output_tokens, facts.output_spread}};
  if (s.max_length && facts.input_spread + facts.output_spread > 0)
    pattern.longest_tokens = std::max(s.input_tokens + s.output_tokens, real(*s.max_length));
  pattern.arrivals = s.arrivals;
  return pattern;
}

std::shared_ptr<const Traffic> traffic_of(const Serving& s, const Pattern& pattern,
                                          std::size_t runs, std::size_t count) {
  return s.traffic ? s.traffic
                   : std::make_shared<const Traffic>("", requests_of(pattern, runs, count));
}

Load repeated(const Serving& s, Load::Kind kind, simulator::Feed feed) {
  // Answers of just one length would keep a closed loop in waves for ever. Real clients drift
  // apart.
  constexpr double kLeastLoopSpread = 0.03;
  Pattern pattern = pattern_of(s);
  if (feed.clients > 1U) pattern.output.spread = std::max(pattern.output.spread, kLeastLoopSpread);
  const bool is_random = pattern.input.spread + pattern.output.spread > 0 ||
                         (s.rate_per_s && s.arrivals == Arrivals::poisson);
  const std::size_t runs = is_random ? (kPooledRequests + feed.count - 1) / feed.count : 1;
  Load load{kind, traffic_of(s, pattern, runs, feed.count)};
  feed.traffic = load.traffic.get();
  for (std::size_t run = 0; run < runs; ++run) {
    feed.first = run * feed.count % load.traffic->requests().size();
    load.feeds.push_back(feed);
  }
  return load;
}

Load replayed(const Serving& s, std::size_t replicas) {
  Load load{Load::Kind::finite, s.traffic};
  const std::size_t total = s.traffic->requests().size();
  const std::size_t period = std::max(replicas, static_cast<std::size_t>(s.replicas));
  const double ms_per_s = s.rate_per_s ? 1e3 * s.traffic->facts().rate_per_s /
                                             (*s.rate_per_s * static_cast<double>(period))
                                       : 0;
  for (std::size_t first = 0; first + replicas <= period && first < total; first += replicas) {
    const std::size_t left = total - first;
    load.feeds.push_back({s.traffic.get(), first, replicas, period,
                          left / period * replicas + std::min(left % period, replicas), false,
                          ms_per_s});
  }
  return load;
}

}  // namespace

Traffic::Facts lengths_of(const Serving& s) {
  if (s.traffic) return s.traffic->facts();
  // Long answers are under way for longer, so the mean of what is generated is (1 + spread²) / 2.
  const double output_spread =
      s.generated_tokens ? std::sqrt(std::max(0.0, 2 * *s.generated_tokens / s.output_tokens - 1))
                         : s.output_spread;
  const Lengths input{s.input_tokens, s.input_spread}, output{s.output_tokens, output_spread};
  return {
      .input_tokens = s.input_tokens,
      .output_tokens = s.output_tokens,
      .input_spread = s.input_spread,
      .output_spread = output_spread,
      .context_tokens = s.input_tokens + s.output_tokens * (1 + output_spread * output_spread) / 2,
      .longest_tokens = std::ceil(input.at(kLongestDeviations) + output.at(kLongestDeviations))};
}

Load load_of(const Serving& s, std::size_t replicas, double batch) {
  using enum Load::Kind;
  const auto copies = static_cast<double>(replicas);
  const std::optional<std::size_t> requests =
      s.requests && !s.traffic ? std::optional(count_of(real(*s.requests) * copies)) : std::nullopt;
  if (s.batching == Batching::fixed)
    return repeated(s, finite, {.count = requests.value_or(count_of(s.concurrency.value_or(1)))});
  if (s.concurrency || (!s.rate_per_s && s.batching == Batching::continuous)) {
    const double clients = s.concurrency.value_or(1) * copies;
    return repeated(s, requests ? finite : closed_loop,
                    {.count = requests.value_or(count_of(kRounds * std::max(1.0, clients))),
                     .is_endless = !requests,
                     .clients = count_of(clients)});
  }
  if (s.traffic) return replayed(s, replicas);
  if (!s.rate_per_s)
    return repeated(s, finite, {.count = requests.value_or(count_of(kRounds * batch))});
  const double ms_per_s = 1e3 / (*s.rate_per_s * copies);
  if (requests) return repeated(s, finite, {.count = *requests, .ms_per_s = ms_per_s});
  const std::size_t count = std::max(kSteadyRequests, count_of(kRounds / 2 * batch * copies));
  const std::size_t warm_up = count_of(100 + 2 * batch * copies);
  Load load = repeated(s, steady_rate,
                       {.count = count + warm_up, .is_endless = true, .ms_per_s = ms_per_s});
  load.warm_up_requests = warm_up;
  return load;
}

Load saturating_load_of(const Serving& s, std::size_t replicas, double batch) {
  constexpr std::size_t kLongestLog = 10'000;
  const std::size_t count =
      std::max({kPooledRequests, count_of(kRounds / 2 * batch * static_cast<double>(replicas)),
                s.traffic ? std::min(kLongestLog, s.traffic->requests().size()) : 0});
  Load load{Load::Kind::saturating, traffic_of(s, pattern_of(s), 1, count), {}, count / 4};
  if (load.traffic->requests().size() > count + 1)
    load.traffic = std::make_shared<const Traffic>(load.traffic->excerpt(count));
  load.feeds.push_back(
      {.traffic = load.traffic.get(), .count = count + count / 4, .is_endless = true});
  return load;
}

Serving with_traffic(Serving serving, std::shared_ptr<const Traffic> traffic) {
  const Traffic::Facts& facts = traffic->facts();
  serving.input_tokens = facts.input_tokens;
  serving.output_tokens = facts.output_tokens;
  serving.input_spread = facts.input_spread;
  serving.output_spread = facts.output_spread;
  serving.generated_tokens.reset();
  serving.requests = std::ssize(traffic->requests());
  if (!serving.concurrency && serving.batching == Batching::continuous) {
    if (!std::isfinite(facts.rate_per_s))
      throw InputError(traffic->name() +
                       " has no rate, as its requests all have one time: pass --batching offline "
                       "or --concurrency");
    serving.rate_per_s = serving.rate_per_s.value_or(facts.rate_per_s);
  }
  serving.traffic = std::move(traffic);
  return serving;
}

std::shared_ptr<const Traffic> traffic_of_kind(std::string_view name) {
  // Fitted to the first 2,000 requests of Azure's two logs of 2023, and of Mooncake's.
  static const std::array<Pattern, kTrafficKinds.size()> patterns{{
      {{1105, 0.89}, {265, 0.65}, 9000, 4.72},
      {{1987, 0.97}, {29.5, 2.54}, 16'384, 2.34, Arrivals::poisson, 10, 110},
      {{13721, 1.32}, {352, 0.71}, 126'000, 2.99},
  }};
  const auto* kind = std::ranges::find(kTrafficKinds, name);
  if (kind == kTrafficKinds.end()) return nullptr;
  return std::make_shared<const Traffic>(
      std::string(name),
      requests_of(patterns.at(static_cast<std::size_t>(kind - kTrafficKinds.begin())), 1,
                  kSteadyRequests));
}

}  // namespace gemmcast
