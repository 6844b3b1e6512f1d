#include "start.hpp"

#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::engines {
namespace {

/// By ServingEngine.
constexpr std::array kEngines{vllm, sglang, trtllm};

double longest_request(const Serving& s) { return std::ceil(s.input_tokens + s.output_tokens); }

/// The requests that one attention group is to run at once.
double group_load(const Serving& s) {
  const double mean = s.concurrency.value_or(s.batching == Batching::offline ? kMostBatch : 1);
  // Arrivals at random need room above their mean.
  return std::ceil((mean + (s.rate_per_s ? 3 * std::sqrt(mean) : 0)) /
                   real(s.layout.attention_data));
}

class Starter {
 public:
  Starter(const Engine& engine, const Replica& replica)
      : m_engine(engine), m_replica(replica), m_usual(engine.usual_limits(replica)) {}

  Start start() {
    if (m_serving.max_batch)
      return with_batch(real(*m_serving.max_batch) / real(m_serving.layout.attention_data));
    Start usual = with_batch(real(m_usual.max_batch));
    const double load = group_load(m_serving);
    if (!usual.failure.empty()) {
      // Its sampler and graphs are sized for the most sequences. A given fraction is left to fail,
      // as it would have.
      return m_serving.memory_fraction || load >= real(m_usual.max_batch) ? usual
                                                                          : with_batch(load);
    }
    const double held =
        std::min(load, usual.cache_bytes / m_footprint.cache_bytes(m_serving.input_tokens));
    if (held <= real(m_usual.max_batch)) return usual;
    const Start raised = with_batch(held);
    return raised.failure.empty() ? raised : usual;
  }

 private:
  Start with_batch(double max_batch) {
    const Serving& s = m_serving;
    Limits& limits =
        m_replica.limits = {whole(max_batch), s.chunk_tokens.value_or(m_usual.chunk_tokens)};
    if (m_usual.does_chunk_hold_batch) {
      const std::int64_t queries = s.draft_tokens.value_or(0) + 1;
      limits.chunk_tokens =
          std::max(limits.chunk_tokens, queries * (s.chunk_tokens ? 1 : limits.max_batch));
      limits.max_batch = std::min(limits.max_batch, limits.chunk_tokens / queries);
    }
    m_replica.memory_fraction = s.memory_fraction.value_or(m_engine.safe_fraction(m_replica));
    const Budget budget = m_engine.budget(m_replica);
    Start start{.max_batch =
                    s.max_batch ? std::min(*s.max_batch, limits.max_batch * s.layout.attention_data)
                                : limits.max_batch * s.layout.attention_data,
                .chunk_tokens = limits.chunk_tokens,
                .max_length = s.max_length.value_or(safe_length(budget.cache_bytes)),
                .memory_fraction = m_replica.memory_fraction,
                .memory = {.weights_bytes = m_footprint.weights_bytes(),
                           .activations_bytes = budget.activations_bytes,
                           .reserve_bytes = budget.reserve_bytes},
                .cache_bytes = std::max(0.0, budget.cache_bytes)};
    if (!m_engine.title().empty())
      start.engine_version =
          s.engine_version.value_or(fmt::format("{}", fmt::join(m_replica.version, ".")));
    // With windows or recurrent layers, tokens cost less in a long request than in a short one.
    const double length = real(start.max_length);
    start.cache_tokens = std::floor(start.cache_bytes / m_footprint.cache_bytes(length) * length);
    start.failure = failure_of(start, budget);
    start.rejection = rejection_of(start);
    return start;
  }

  /// The model's limit, or else the most that starts if the cache comes out a little smaller than
  /// we expect.
  [[nodiscard]] std::int64_t safe_length(double cache_bytes) const {
    const std::int64_t limit = m_limit.value_or(INT64_MAX);
    const double sure_bytes = cache_bytes - std::max(0.5 * kGib, 0.05 * cache_bytes);
    if (m_limit && m_footprint.cache_bytes(real(limit)) <= sure_bytes) return limit;
    return std::min(limit, std::max(m_footprint.longest_sequence(sure_bytes) / 256 * 256,
                                    whole(longest_request(m_serving))));
  }

  [[nodiscard]] std::string failure_of(const Start& start, const Budget& budget) const {
    const Device& device = m_replica.device();
    if (!m_engine.runs_on(device, m_replica.version))
      return fmt::format("the engine: {} {} has no kernels for {}", m_engine.title(),
                         fmt::join(m_replica.version, "."), device.name);
    if (const std::string_view lack = m_engine.lack(m_replica); !lack.empty())
      return fmt::format("the engine: on {}, {} has no {}", device.name, m_engine.title(), lack);
    if (m_limit && start.max_length > *m_limit)
      return fmt::format("the length: max_length is over the model's limit of {} tokens", *m_limit);
    const double request_bytes = m_footprint.cache_bytes(
        m_engine.needs_a_full_request() || !m_serving.max_length ? real(start.max_length) : 1);
    if (request_bytes > budget.cache_bytes) {
      return fmt::format(
          "memory: {:.1f} GiB of weights leave {:.1f} GiB of each GPU's {:.1f} for the cache, and "
          "one request needs {:.2g}",
          m_footprint.weights_bytes() / kGib, start.cache_bytes / kGib, device.usable_gib,
          request_bytes / kGib);
    }
    return budget.failure.empty() ? "" : "memory: " + budget.failure;
  }

  [[nodiscard]] std::string rejection_of(const Start& start) const {
    const double longest = longest_request(m_serving);
    const char* bound =
        m_limit && longest > real(*m_limit) ? "the model's limit"
        : longest > real(start.max_length)  ? "max_length"
        : m_footprint.cache_bytes(longest) > start.cache_bytes && start.failure.empty()
            ? "what the cache holds"
            : nullptr;
    if (bound == nullptr) return "";
    return fmt::format(
        "the length: a request of {:.0f} tokens is longer than {}, {:.0f}", longest, bound,
        longest > real(start.max_length) ? real(start.max_length) : start.cache_tokens);
  }

  const Engine& m_engine;
  Replica m_replica;
  const Serving& m_serving = m_replica.serving;
  const Footprint& m_footprint = m_replica.footprint;
  std::optional<std::int64_t> m_limit = m_replica.workload.checkpoint.max_length;
  Limits m_usual;
};

}  // namespace

std::optional<Version> parse_version(std::string_view text) {
  text = trim(text);
  const std::vector<std::string_view> parts =
      split(text.substr(text.starts_with('v') ? 1 : 0), '.');
  Version version{};
  for (std::size_t at = 0; at < std::min(parts.size(), version.size()); ++at) {
    const std::string_view part = parts[at];
    if (std::from_chars(part.data(), part.data() + part.size(), version.at(at)).ec == std::errc{})
      continue;
    if (at < 2) return std::nullopt;
  }
  return version;
}

std::pair<const Engine&, Replica> replica_of(const workload::Workload& workload,
                                             const Serving& serving, const Footprint& footprint) {
  const Engine& named =
      kEngines.at(static_cast<std::size_t>(serving.engine.value_or(ServingEngine::vllm)))();
  const Device& device = serving.device();
  const Version version =
      parse_version(serving.engine_version.value_or("")).value_or(named.checked_version());
  if (serving.engine && !named.supports(maker_of(device)))
    throw InputError(fmt::format("{} does not run on {}", named.title(), device.name));
  const bool applies = !device.is_cpu() && (serving.engine || named.runs_on(device, version));
  return {applies ? named : no_engine(), {workload, serving, footprint, version}};
}

Start start_of(const workload::Workload& workload, const Serving& serving,
               const Footprint& footprint) {
  if (serving.memory_fraction && !(serving.memory_fraction > 0.0 && serving.memory_fraction <= 1.0))
    throw InputError("memory_fraction must be above 0 and at most 1, as 0.9 or 90% is");
  const auto [engine, replica] = replica_of(workload, serving, footprint);
  if (const std::string refusal = engine.refusal(replica); serving.engine && !refusal.empty())
    throw InputError(refusal);
  return Starter(engine, replica).start();
}

}  // namespace gemmcast::engines
