#include "traffic.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <unordered_set>

namespace gemmcast {
namespace {

Traffic::Facts facts_of(std::span<const Traffic::Request> requests) {
  Traffic::Facts facts;
  double input_squares = 0, output_squares = 0;
  for (const Traffic::Request& request : requests) {
    const double input = request.input_tokens, output = request.output_tokens;
    facts.input_tokens += input;
    facts.output_tokens += output;
    input_squares += input * input;
    output_squares += output * output;
    facts.context_tokens += output * (input + output / 2);
    facts.longest_tokens = std::max(facts.longest_tokens, input + output);
  }
  const auto count = static_cast<double>(requests.size());
  const auto spread_of = [&](double sum, double squares) {
    return std::sqrt(std::max(0.0, count * squares / (sum * sum) - 1));
  };
  facts.input_spread = spread_of(facts.input_tokens, input_squares);
  facts.output_spread = spread_of(facts.output_tokens, output_squares);
  facts.context_tokens /= facts.output_tokens;
  facts.input_tokens /= count;
  facts.output_tokens /= count;
  const double span_s = requests.back().arrival_s;
  facts.rate_per_s = span_s > 0 ? (count - 1) / span_s : HUGE_VAL;
  return facts;
}

double repeated_share_of(const Traffic& traffic) {
  // So many tell the share, and the set stays small.
  constexpr std::size_t kMostBlocks = 1U << 22U;
  std::unordered_set<std::uint32_t> seen;
  double tokens = 0, repeated_tokens = 0;
  for (const Traffic::Request& request : traffic.requests()) {
    double blocks = 0;
    for (const std::uint32_t hash : traffic.hashes_of(request))
      blocks += seen.insert(hash).second ? 0 : 1;
    tokens += request.input_tokens;
    repeated_tokens += std::min<double>(request.input_tokens, blocks * traffic.block_tokens());
    if (seen.size() > kMostBlocks) break;
  }
  return repeated_tokens / tokens;
}

}  // namespace

Traffic::Traffic(std::string name, std::vector<Request> requests, std::vector<std::uint32_t> hashes,
                 std::uint32_t block_tokens)
    : m_name(std::move(name)),
      m_requests(std::move(requests)),
      m_hashes(std::move(hashes)),
      m_block_tokens(block_tokens) {
  // Requests of one instant are ordered by a scramble of their lengths, so that the rows' order
  // changes nothing and the short ones do not always go first.
  const auto order_of = [](const Request& one) {
    return std::tuple(one.arrival_s,
                      one.input_tokens * 0x9E3779B1U + one.output_tokens * 0x85EBCA6BU,
                      one.input_tokens);
  };
  if (!std::ranges::is_sorted(m_requests, {}, order_of))
    std::ranges::sort(m_requests, {}, order_of);
  const double first_s = m_requests.front().arrival_s;
  for (Request& request : m_requests) request.arrival_s -= first_s;
  m_facts = facts_of(m_requests);
  if (block_tokens > 0) m_facts.repeated_share = repeated_share_of(*this);
}

Traffic Traffic::excerpt(std::size_t count) const {
  constexpr std::size_t kStretches = 10;
  std::vector<Request> chosen;
  std::vector<std::uint32_t> hashes;
  double clock_s = 0;
  for (std::size_t stretch = 0; stretch < kStretches; ++stretch) {
    const std::size_t first = 1 + stretch * (m_requests.size() - 1) / kStretches;
    for (std::size_t at = first; at < first + count / kStretches; ++at) {
      Request& request = chosen.emplace_back(m_requests.at(at));
      request.arrival_s = clock_s += request.arrival_s - m_requests[at - 1].arrival_s;
      const std::span<const std::uint32_t> own = hashes_of(request);
      request.first_block = static_cast<std::uint32_t>(hashes.size());
      hashes.insert(hashes.end(), own.begin(), own.end());
    }
  }
  return {m_name, std::move(chosen), std::move(hashes), m_block_tokens};
}

}  // namespace gemmcast
