#include "gemm_rows.hpp"

#include <fmt/format.h>

#include <array>

namespace gemmcast::importers {

void set_shape(Reading& reading, const Gemm& gemm) {
  validate(gemm);
  reading.set_text("dtype", to_string(gemm.dtype))
      .set("batch", gemm.batch)
      .set("m", gemm.m)
      .set("n", gemm.n)
      .set("k", gemm.k);
  reading.set_text("layout", to_string(gemm.layout)).set("beta", gemm.beta);
  if (gemm.weights) reading.set_text("weights", to_string(*gemm.weights));
  if (gemm.accumulator != Accumulator::fp32)
    reading.set_text("accumulate", to_string(gemm.accumulator));
}

void set_origin(Reading& reading, std::string_view source, std::string_view named, Regime regime,
                std::int64_t line) {
  const ImportOptions& options = reading.options;
  const bool is_vague = named.empty() || named.starts_with("gfx") || has(named, "Radeon Graphics");
  const auto known = is_vague ? nullptr : reading.catalogue.find_known(named);
  if (options.device && known && known != options.device)
    reading.note(fmt::format("it names {}, but its rows are taken as {}, as --device says",
                             known->name, options.device->name));
  if (options.device && named.starts_with("gfx") &&
      !options.device->architecture.compute_capability.starts_with(named))
    reading.note(fmt::format(
        "it is from an AMD GPU ({}), but its rows are taken as {} ({}), as --device says", named,
        options.device->name, options.device->architecture.compute_capability));
  if (!options.device && is_vague && !options.allows_no_device)
    throw InputError(fmt::format("the file does not name its GPU{}: pass --device",
                                 named.empty() ? "" : ", only " + quote(named)));
  if (!options.device && !is_vague && !known)
    reading.note(fmt::format(
        "the catalogue has no {}: describe it in a device file to learn from these rows",
        quote(named)));
  reading.set_text("device", options.device ? options.device->name
                             : known        ? known->name
                             : is_vague     ? ""
                                            : named);
  reading.set_text("source", source)
      .set_text("regime", to_string(options.regime.value_or(regime)))
      .set_text("timer", to_string(regime == Regime::call ? Timer::events : Timer::loop))
      .set("x_line", line > 0 ? line : reading.line_number());
}

Layout blas_layout(bool transposes_a, bool transposes_b) {
  return transposes_a ? (transposes_b ? Layout::tt : Layout::tn)
                      : (transposes_b ? Layout::nt : Layout::nn);
}

void CallCounter::add(const Gemm& gemm, bool c_is_column_major, std::int64_t line,
                      const std::function<std::string()>& describe_kernel) {
  constexpr std::size_t kMostShapes = 1'000'000;
  const std::array<std::int64_t, 9> key{gemm.m,
                                        gemm.n,
                                        gemm.k,
                                        gemm.batch,
                                        static_cast<std::int64_t>(gemm.dtype),
                                        static_cast<std::int64_t>(gemm.layout),
                                        gemm.beta != 0 ? 1 : 0,
                                        static_cast<std::int64_t>(gemm.accumulator),
                                        c_is_column_major ? 1 : 0};
  const auto [place, is_new] = m_place_of.try_emplace(
      {reinterpret_cast<const char*>(key.data()), sizeof key}, m_calls.size());
  if (is_new) {
    validate(gemm);
    if (m_calls.size() == kMostShapes) throw InputError("there are over a million distinct shapes");
    m_calls.push_back({gemm, c_is_column_major, line, describe_kernel()});
  }
  ++m_calls[place->second].count;
}

void CallCounter::emit(Reading& reading) const {
  for (const Call& call : m_calls) {
    set_shape(reading, call.gemm);
    reading.set_text("c_layout", call.c_is_column_major ? "n" : "t")
        .set("count", call.count)
        .set_text("x_kernel", call.kernel)
        .set("x_line", call.line)
        .emit();
  }
}

}  // namespace gemmcast::importers
