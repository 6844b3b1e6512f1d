#include "start.hpp"

#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "serving/load.hpp"

namespace gemmcast::engines {
namespace {

/// By ServingEngine.
constexpr std::array kEngines{vllm, sglang, trtllm, llama_cpp};

/// Lengths that are drawn stop at the longest that the server can take, and a log's do not.
double longest_request(const Replica& r) {
  const Serving& s = r.serving;
  const double longest = lengths_of(s).longest_tokens;
  const double most =
      real(s.max_length.value_or(r.workload.checkpoint.max_length.value_or(INT64_MAX)));
  return s.traffic ? longest
                   : std::max(std::ceil(s.input_tokens + s.output_tokens), std::min(longest, most));
}

class Starter {
 public:
  Starter(const Engine& engine, const Replica& replica, double activation_cost)
      : m_engine(engine),
        m_replica(replica),
        m_usual(engine.usual_limits(replica)),
        m_activation_cost(activation_cost) {}

  Start start() {
    if (m_serving.max_batch)
      return with_batch(real(*m_serving.max_batch) / real(m_serving.layout.attention_data));
    Start usual = with_batch(real(m_usual.max_batch));
    const bool is_open =
        (m_serving.rate_per_s && !m_serving.concurrency) || m_serving.batching == Batching::offline;
    // The requests that one attention group is to run at once.
    const double load =
        is_open
            ? real(m_usual.open_batch)
            : std::ceil(m_serving.concurrency.value_or(1) / real(m_serving.layout.attention_data));
    if (!usual.failure.empty()) {
      // Its sampler and graphs are sized for the most sequences. A given fraction is left to fail,
      // as it would have.
      if (m_serving.memory_fraction) return usual;
      if (!is_open) return load >= real(m_usual.max_batch) ? usual : with_batch(load);
      for (std::int64_t batch = m_usual.max_batch / 2; batch > 0; batch /= 2) {
        if (Start smaller = with_batch(real(batch)); smaller.failure.empty()) return smaller;
      }
      return usual;
    }
    const double held =
        std::min(load, usual.cache_bytes / m_footprint.cache_bytes(m_serving.input_tokens));
    if (held <= real(m_usual.max_batch)) return usual;
    const Start raised = with_batch(held);
    return raised.failure.empty() ? raised : usual;
  }

 private:
  Start with_batch(double max_batch) {
    // The experts' workspace is for all groups' chunks, so a wide replica must take smaller ones.
    constexpr std::int64_t kMostStepTokens = 1 << 17;
    const Serving& s = m_serving;
    const std::int64_t wide_chunk_tokens =
        std::max<std::int64_t>(1024, kMostStepTokens / s.layout.attention_data / 1024 * 1024);
    Limits& limits = m_replica.limits = {
        std::min(whole(max_batch), m_usual.most_batch),
        s.chunk_tokens.value_or(std::min(m_usual.chunk_tokens, wide_chunk_tokens))};
    if (m_usual.does_chunk_hold_batch) {
      const std::int64_t queries = s.draft_tokens.value_or(0) + 1;
      limits.chunk_tokens =
          std::max(limits.chunk_tokens, queries * (s.chunk_tokens ? 1 : limits.max_batch));
      limits.max_batch = std::min(limits.max_batch, limits.chunk_tokens / queries);
    }
    m_replica.memory_fraction = s.memory_fraction.value_or(m_engine.safe_fraction(m_replica));
    Budget budget = m_engine.budget(m_replica);
    budget.cache_bytes -=
        (m_activation_cost - 1) * (budget.activations_bytes + budget.reserve_bytes);
    budget.activations_bytes *= m_activation_cost;
    budget.reserve_bytes *= m_activation_cost;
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
    start.engine_version = s.engine_version.value_or(m_engine.version_text(m_replica.version));
    // With windows or recurrent layers, tokens cost less in a long request than in a short one.
    const double length = real(start.max_length);
    start.cache_tokens = std::floor(start.cache_bytes / m_footprint.cache_bytes(length) * length);
    m_engine.trim(m_replica, longest_request(m_replica), start);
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
                                    whole(longest_request(m_replica))));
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
    const double longest = longest_request(m_replica);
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
  double m_activation_cost;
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
  const std::optional<ServingEngine> engine = engine_of(workload, serving);
  const Engine& named =
      kEngines.at(static_cast<std::size_t>(engine.value_or(ServingEngine::vllm)))();
  const Device& device = serving.device();
  const Version version =
      parse_version(serving.engine_version.value_or("")).value_or(named.checked_version());
  if (engine && !named.supports(maker_of(device)))
    throw InputError(fmt::format("{} does not run on {}", named.title(), device.name));
  if (!workload.checkpoint.gguf_type.empty() && engine != ServingEngine::llama_cpp)
    throw InputError(
        fmt::format("GGUF is planned only for llama.cpp, and not for {}", named.title()));
  if (engine != ServingEngine::llama_cpp && !device.is_cpu() &&
      (engine || named.runs_on(device, version)))
    return {named, {workload, serving, footprint, version}};
  return {llama_cpp(), {workload, serving, footprint, llama_cpp().checked_version()}};
}

Start start_of(const workload::Workload& workload, const Serving& serving,
               const Footprint& footprint, double activation_cost) {
  if (serving.memory_fraction && !(serving.memory_fraction > 0.0 && serving.memory_fraction <= 1.0))
    throw InputError("memory_fraction must be above 0 and at most 1, as 0.9 or 90% is");
  const auto [engine, replica] = replica_of(workload, serving, footprint);
  if (const std::string refusal = engine.refusal(replica);
      engine_of(workload, serving) && !refusal.empty())
    throw InputError(refusal);
  return Starter(engine, replica, activation_cost).start();
}

}  // namespace gemmcast::engines
