#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace gemmcast {

/// Requests to a server, in the order of their arrival.
class Traffic {
 public:
  static constexpr std::size_t kMostRequests = 10'000'000;

  struct Request {
    double arrival_s = 0;
    std::uint32_t input_tokens = 1, output_tokens = 1;
    /// Its prompt's blocks, among those of all requests.
    std::uint32_t first_block = 0, blocks = 0;
  };

  struct Facts {
    /// One fewer than the requests, over their span. Infinite where all come at once.
    double rate_per_s = 0;
    // Means over the requests, and standard deviations over those.
    double input_tokens = 0, output_tokens = 0, input_spread = 0, output_spread = 0;
    /// The mean length of a sequence, over all the tokens that are generated.
    double context_tokens = 0;
    /// Prompt and answer together.
    double longest_tokens = 0;
    /// Of the prompts' tokens, those that a prefix cache without limit would hold.
    double repeated_share = 0;
  };

  /// There is at least one request, and they may be in any order. Blocks with equal hashes end
  /// equal prefixes.
  Traffic(std::string name, std::vector<Request> requests, std::vector<std::uint32_t> hashes = {},
          std::uint32_t block_tokens = 0);

  [[nodiscard]] const std::string& name() const { return m_name; }
  /// The first arrives at 0.
  [[nodiscard]] std::span<const Request> requests() const { return m_requests; }
  [[nodiscard]] const Facts& facts() const { return m_facts; }
  /// 0 where there are no hashes.
  [[nodiscard]] std::uint32_t block_tokens() const { return m_block_tokens; }
  [[nodiscard]] std::span<const std::uint32_t> hashes_of(const Request& request) const {
    return std::span(m_hashes).subspan(request.first_block, request.blocks);
  }

  /// Stretches from all over it, joined end to end, with so many requests in all.
  [[nodiscard]] Traffic excerpt(std::size_t count) const;

 private:
  std::string m_name;
  std::vector<Request> m_requests;
  std::vector<std::uint32_t> m_hashes;
  std::uint32_t m_block_tokens;
  Facts m_facts;
};

}  // namespace gemmcast
