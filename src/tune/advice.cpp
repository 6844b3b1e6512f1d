#include "advice.hpp"
#include "ops/gemm/tiling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace gemmcast::tune {
namespace {

constexpr double kLeastGain = 1.03;
constexpr std::array<std::pair<char, std::int64_t Gemm::*>, 3> kAxes{
    {{'m', &Gemm::m}, {'n', &Gemm::n}, {'k', &Gemm::k}}};

std::int64_t round_up(std::int64_t size, std::int64_t unit) {
  return (size + unit - 1) / unit * unit;
}

double narrowest_access_bytes(const Gemm& gemm) {
  const physics::Alignment access = physics::alignment_of(gemm, 128);
  return std::min({access.a_bytes, access.b_bytes, access.c_bytes});
}

class Adviser {
 public:
  Adviser(Predictor& predictor, const Query& query)
      : m_predictor(predictor), m_query(query), m_given(predictor.explain(query)) {}

  /// Keeps the best of the shapes, and of those within 2% of it the first.
  void choose_among(const std::vector<Gemm>& shapes, std::vector<Advice>& advice) {
    std::optional<Advice> best;
    for (const Gemm& shape : shapes) {
      const std::optional<Advice> tried = judge(shape);
      if (tried && (!best || tried->gain > 1.02 * best->gain)) best = tried;
    }
    if (best && m_changes.insert(best->change).second) advice.push_back(*best);
  }

 private:
  std::optional<Advice> judge(const Gemm& shape) {
    const Gemm& old = m_query.gemm;
    Advice advice{.gemm = shape,
                  .is_padding = shape.m >= old.m && shape.n >= old.n && shape.k >= old.k};
    std::vector<std::string> changes;
    for (const auto& [name, size] : kAxes) {
      if (shape.*size != old.*size) changes.push_back(fmt::format("{} to {}", name, shape.*size));
    }
    if (changes.empty() || shape.footprint_bytes() > 0x1p62) return std::nullopt;
    advice.change =
        fmt::format("{} {}", advice.is_padding ? "pad" : "cut", fmt::join(changes, " and "));

    Query query = m_query;
    query.gemm = shape;
    const Explanation answer = m_predictor.explain(query);
    const double work_ratio = advice.is_padding ? 1 : shape.operations() / old.operations();
    advice.prediction = answer.prediction;
    advice.gain = work_ratio * m_given.prediction.runtime_ms / answer.prediction.runtime_ms;
    // The trees wobble by a few per cent between neighbours, so a gain needs a physical cause.
    const double physical_gain =
        work_ratio * m_given.estimate.runtime_ms / answer.estimate.runtime_ms;
    const bool is_wider = narrowest_access_bytes(shape) > narrowest_access_bytes(old);
    if (advice.gain < kLeastGain || (physical_gain < 1.02 && !(is_wider && advice.gain > 1.06)))
      return std::nullopt;
    advice.reason = is_wider && (advice.is_padding || narrowest_access_bytes(old) < 16)
                        ? fmt::format("rows are aligned to {:g} bytes, not {:g}",
                                      narrowest_access_bytes(shape), narrowest_access_bytes(old))
                    : advice.is_padding ? "tiles fill the device more evenly"
                                        : "a nearly empty last wave or tile goes";
    return advice;
  }

  Predictor& m_predictor;
  const Query& m_query;
  Explanation m_given;
  std::set<std::string> m_changes;
};

}  // namespace

std::vector<Advice> advise(Predictor& predictor, const Query& query) {
  Adviser adviser(predictor, query);
  const Gemm& gemm = query.gemm;
  const auto padded = [](std::int64_t size, std::int64_t unit) {
    return size > 1 && round_up(size, unit) - size <= std::max<std::int64_t>(15, size / 8)
               ? round_up(size, unit)
               : size;
  };
  std::vector<Advice> advice;
  for (const auto& [name, size] : kAxes) {
    std::vector<Gemm> larger;
    std::vector<Gemm> smaller;
    // 64 comes first: it serves every dtype, and is what people know.
    for (const std::int64_t unit : {64, 8, 16, 128, 256})
      larger.emplace_back(gemm).*size = padded(gemm.*size, unit);
    for (std::int64_t cut = (gemm.*size - 1) / 64 * 64;
         smaller.size() < 16 && gemm.*size - cut <= gemm.*size / 12; cut -= 64)
      smaller.emplace_back(gemm).*size = cut;
    adviser.choose_among(larger, advice);
    const bool has_padding =
        !advice.empty() && advice.back().is_padding && advice.back().gemm.*size != gemm.*size;
    if (!has_padding && name != 'k') adviser.choose_among(smaller, advice);
  }
  // One misaligned side is enough to keep the slow kernel, so they are also tried together.
  std::vector<Gemm> all_padded;
  for (const std::int64_t unit : {8, 16, 64}) {
    Gemm& shape = all_padded.emplace_back(gemm);
    for (const auto& [name, size] : kAxes) {
      if (name != 'm' || !gemm.a_is_row_major()) shape.*size = padded(gemm.*size, unit);
    }
  }
  const std::size_t single_count = advice.size();
  adviser.choose_among(all_padded, advice);
  if (advice.size() > single_count &&
      std::any_of(advice.begin(), advice.end() - 1, [&](const Advice& one) {
        return one.is_padding && 1.02 * one.gain > advice.back().gain;
      }))
    advice.pop_back();
  std::stable_sort(advice.begin(), advice.end(), [](const Advice& left, const Advice& right) {
    return std::tie(left.is_padding, left.gain) > std::tie(right.is_padding, right.gain);
  });
  return advice;
}

}  // namespace gemmcast::tune
