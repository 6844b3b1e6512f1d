#include "experts.hpp"

#include <fmt/format.h>

#include "forest/random.hpp"
#include "gemmcast/error.hpp"
#include "grouped.hpp"

namespace gemmcast::ops::experts {
namespace {

struct Mixture final : Operation {
  Shape shape;
  Load load;

  explicit Mixture(const Shape& given) : shape(given), load(busiest_load(given)) {}

  [[nodiscard]] const learn::Family& family() const override { return experts::family(); }
  [[nodiscard]] std::vector<std::pair<std::string, Cell>> cells() const override {
    return {{"op", std::string("experts")},
            {"tokens", shape.tokens},
            {"hidden", shape.hidden},
            {"intermediate", shape.intermediate},
            {"experts", shape.experts},
            {"active", shape.active},
            {"gated", std::int64_t{shape.is_gated}},
            {"tensor", shape.tensor},
            {"expert", shape.expert},
            {"routing", routing_text(shape.routing)}};
  }
  [[nodiscard]] std::string title() const override {
    return fmt::format("{} tokens through {} of {} experts of {}x{}, {}{}", shape.tokens,
                       shape.active, shape.experts, shape.hidden, shape.intermediate,
                       routing_text(shape.routing),
                       shape.tensor * shape.expert > 1
                           ? fmt::format(", tensor {} by expert {}", shape.tensor, shape.expert)
                           : "");
  }
};

class Experts final : public FusedFamily {
 public:
  [[nodiscard]] std::string_view key_prefix() const override { return "experts|"; }
  [[nodiscard]] std::vector<std::string_view> operation_names() const override {
    return {"experts"};
  }

  [[nodiscard]] bool has_weights() const override { return true; }

  [[nodiscard]] std::vector<learn::Column> columns() const override {
    return {
        {"tokens", "N", "Through an expert layer, over all its GPUs"},
        {"hidden", "N", "The model's width"},
        {"intermediate", "N", "One expert's width"},
        {"experts", "N", "In the layer"},
        {"active", "N", "Experts for each token"},
        {"gated", "0|1", "0 for experts with no gate (default 1)"},
        {"tensor", "N", "GPUs that divide each expert (default 1)"},
        {"expert", "N", "GPUs in expert parallelism (default 1)"},
        {"routing", "LOAD", "balanced (default), random, or power-law-A, such as power-law-1.2"}};
  }

  [[nodiscard]] std::shared_ptr<const Operation> read(const learn::CellReader& cell,
                                                      const Query& like) const override {
    if (like.gemm.batch > 1)
      throw InputError("an expert layer has no batch: count all its sequences' tokens in tokens");
    const std::string routing = cell("routing");
    return operation({.tokens = read_size(cell, "tokens"),
                      .hidden = read_size(cell, "hidden"),
                      .intermediate = read_size(cell, "intermediate"),
                      .experts = read_size(cell, "experts"),
                      .active = read_size(cell, "active"),
                      .tensor = read_size(cell, "tensor", 1),
                      .expert = read_size(cell, "expert", 1),
                      .is_gated = read_switch(cell, "gated", true),
                      .routing = routing.empty() ? Routing{} : parse_routing(routing)});
  }

  [[nodiscard]] const std::vector<learn::Constant>& constants() const override {
    return grouped_constants();
  }
  [[nodiscard]] std::span<const std::string_view> features() const override {
    return grouped_features();
  }
  [[nodiscard]] std::unique_ptr<learn::Physics> physics(
      const Query& like, const learn::ConstantOffsets& offsets) const override {
    return grouped_physics(like, offsets);
  }

  [[nodiscard]] double operations(const Query& query) const override {
    return 2 * load_of(query).rows * shape_of(query).weights();
  }
  [[nodiscard]] double least_bytes(const Query& query) const override {
    return bytes_with(query, load_of(query).touched);
  }
  [[nodiscard]] double footprint_bytes(const Query& query) const override {
    const Shape& shape = shape_of(query);
    return bytes_with(query, real(shape.experts) / real(shape.expert));
  }

  [[nodiscard]] std::vector<std::pair<std::string, std::string>> working(
      const Query& query, const physics::Estimate& estimate) const override {
    const Shape& shape = shape_of(query);
    const Load& load = load_of(query);
    return {{"routing",
             fmt::format("the busiest rank has {:.0f} rows for {:.0f} of its {} experts, "
                         "and {:.0f} at the busiest",
                         load.rows, load.touched, shape.experts / shape.expert, load.most_rows)},
            {"tile", fmt::format("{:.0f} rows, which are {:.0f}% full", estimate.schedule.tile.m,
                                 100 * operations(query) / estimate.schedule.padded_operations)}};
  }

  /// Each format of weights has kernels of its own.
  [[nodiscard]] learn::Traits traits(const Query& query) const override {
    const Gemm& gemm = query.gemm;
    std::string format(width_name(gemm.dtype));
    if (gemm.weights && gemm.has_quantised_weights()) (format += '+') += to_string(*gemm.weights);
    learn::Traits traits =
        traits_of(query, format, format, shape_of(query).is_gated ? "gated" : "plain", "experts");
    traits.is_tuned_for_each_layer = true;
    return traits;
  }
  [[nodiscard]] bool same_traits(const Query& left, const Query& right) const override {
    return left.kernel.family == right.kernel.family && left.gemm.dtype == right.gemm.dtype &&
           left.gemm.weights == right.gemm.weights &&
           shape_of(left).is_gated == shape_of(right).is_gated;
  }

  [[nodiscard]] Position position_of(const Query& query) const override {
    const Shape& shape = shape_of(query);
    Position position{{doublings_of(shape.tokens), doublings_of(shape.hidden),
                       doublings_of(shape.width()), doublings_of(shape.experts / shape.expert),
                       doublings_of(operations(query)) / 2, doublings_of(shape.active),
                       doublings_of(shape.expert), static_cast<float>(shape.routing.exponent)}};
    place_power_settings(query, position);
    return position;
  }

  [[nodiscard]] learn::Sizes sizes(const Query& query) const override {
    const Shape& shape = shape_of(query);
    return {
        forest::Random(packed(shape.tensor, shape.expert), static_cast<std::uint64_t>(shape.tokens))
            .next(),
        {packed(shape.hidden, shape.intermediate), packed(shape.experts, shape.active)}};
  }

 private:
  /// The weights of that many experts, and each token that the rank serves, in and out.
  static double bytes_with(const Query& query, double experts) {
    const Shape& shape = shape_of(query);
    const double tokens = std::min(load_of(query).rows, real(shape.tokens));
    return experts * shape.weights() * query.gemm.weight_bytes() +
           tokens * real(shape.hidden) *
               (element_bytes(query.gemm.dtype) + output_element_bytes(query.gemm.dtype));
  }
};

}  // namespace

const learn::Family& family() {
  static const Experts experts;
  return experts;
}

std::shared_ptr<const Operation> operation(const Shape& shape) {
  if (shape.active > shape.experts) {
    throw InputError(fmt::format("there cannot be more active experts than experts: {} of {}",
                                 shape.active, shape.experts));
  }
  if (shape.experts % shape.expert != 0) {
    throw InputError(fmt::format("the split expert must divide experts, and {} does not divide {}",
                                 shape.expert, shape.experts));
  }
  if (shape.intermediate % shape.tensor != 0) {
    throw InputError(
        fmt::format("the split tensor must divide intermediate, and {} does not divide {}",
                    shape.tensor, shape.intermediate));
  }
  return std::make_shared<Mixture>(shape);
}

const Shape& shape_of(const Query& query) {
  return static_cast<const Mixture&>(*query.operation).shape;
}

const Load& load_of(const Query& query) {
  return static_cast<const Mixture&>(*query.operation).load;
}

}  // namespace gemmcast::ops::experts
