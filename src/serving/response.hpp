#pragma once

#include "server.hpp"

namespace gemmcast {

/// How a server's figures answer to its overheads, near those that it was simulated with. A fit
/// needs thousands of answers that vary smoothly, which replays do not give.
class Response {
 public:
  explicit Response(Server& server);

  /// The times, the throughput, the power and the cache's tokens. It is exact at the server's own
  /// overheads.
  [[nodiscard]] ServingPrediction at(const Overheads& overheads) const;
  [[nodiscard]] const Standing& standing() const { return m_steps.back().standing(); }

 private:
  /// Of a decoding step, a step with a prompt, and the front end.
  using Parts = std::array<double, 3>;

  [[nodiscard]] std::pair<Parts, std::optional<GpuPower>> parts_ms(
      const Overheads& overheads) const;

  std::vector<TypicalSteps> m_steps;
  double m_input_tokens, m_activation_cost = 1;
  ServingPrediction m_base;
  Parts m_base_ms{};
  /// For TTFT, TPOT and the time for each token of throughput: its change over each part's.
  std::array<Parts, 3> m_elasticities{};
};

}  // namespace gemmcast
