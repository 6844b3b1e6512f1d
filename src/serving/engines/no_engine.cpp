// For Macs, CPUs and old boards: what any program would need, and no command.

#include "engine.hpp"

namespace gemmcast::engines {
namespace {

class NoEngine final : public Engine {
 public:
  [[nodiscard]] std::string_view title() const override { return ""; }
  [[nodiscard]] Version checked_version() const override { return {}; }
  [[nodiscard]] std::string_view check() const override { return ""; }
  [[nodiscard]] bool needs_a_full_request() const override { return true; }
  [[nodiscard]] bool supports(Maker /*maker*/) const override { return true; }
  [[nodiscard]] bool runs_on(const Device& /*device*/, Version /*version*/) const override {
    return true;
  }
  [[nodiscard]] std::string refusal(const Replica& /*replica*/) const override { return ""; }
  [[nodiscard]] Limits usual_limits(const Replica& /*replica*/) const override { return {1, 2048}; }
  [[nodiscard]] double safe_fraction(const Replica& /*replica*/) const override { return 0.95; }

  [[nodiscard]] Budget budget(const Replica& r) const override {
    const Footprint& f = r.footprint;
    Budget budget{f.step_bytes(r.limits.chunk_tokens, 4 * f.logits(r.limits.max_batch)),
                  f.board_bytes() - f.free_bytes()};
    budget.cache_bytes =
        r.memory_fraction * f.free_bytes() - f.weights_bytes() - budget.activations_bytes;
    return budget;
  }

  [[nodiscard]] Launch launch(const Replica& r, std::optional<std::int64_t> /*max_length*/,
                              std::int64_t /*nodes*/) const override {
    return {.notes = {fmt::format(
                "No command is given, as no engine's newest version is known to run on {}.",
                r.device().name)}};
  }
};

}  // namespace

const Engine& no_engine() {
  static const NoEngine engine;
  return engine;
}

}  // namespace gemmcast::engines
