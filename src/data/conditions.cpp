#include "conditions.hpp"

#include <array>

namespace gemmcast {
namespace {

template <typename Value>
std::string_view text_unless(Value value, Value usual) {
  return value == usual ? "" : to_string(value);
}

void set_weights(Query& query, std::string_view text) {
  const Gemm stored{.dtype = query.gemm.dtype, .weights = parse_weights(text)};
  validate(stored);
  query.gemm.weights = stored.weights;
}

}  // namespace

std::span<const Condition> conditions() {
  using Text = std::string_view;
  static constexpr auto kAll = std::to_array<Condition>({
      {"weights", set_weights,
       [](const Query& query) {
         const Gemm& gemm = query.gemm;
         return gemm.weights && gemm.has_quantised_weights() ? to_string(*gemm.weights) : "";
       }},
      {"accumulate",
       [](Query& query, Text text) { query.gemm.accumulator = parse_accumulator(text); },
       [](const Query& query) { return text_unless(query.gemm.accumulator, Accumulator::fp32); }},
      {"timer", [](Query& query, Text text) { query.timer = parse_timer(text); },
       [](const Query& query) { return text_unless(timer_of(query), usual_timer(query.regime)); }},
      {"operands", [](Query& query, Text text) { query.operands = parse_operand_values(text); },
       [](const Query& query) { return text_unless(query.operands, OperandValues::random); }},
      {"engine", [](Query& query, Text text) { query.engine = parse_serving_engine(text); },
       [](const Query& query) { return query.engine ? to_string(*query.engine) : ""; }},
  });
  return kAll;
}

Cells stated_conditions(const Query& query) {
  Cells cells;
  for (const Condition& condition : conditions()) {
    if (const std::string_view text = condition.text(query); !text.empty())
      cells.emplace(condition.column, text);
  }
  return cells;
}

}  // namespace gemmcast
