#include "grouped.hpp"

namespace gemmcast::ops::experts {
namespace {

struct GroupedConstants : physics::Constants {
  double feed_cost;   ///< Moving operands to the matrix units, against their built rate.
  double least_rows;  ///< Of a tile.
  double most_rows;
  double weight_cycles;  ///< For each weight in each tile, whatever its rows: loading and widening.
  double lone_cost;      ///< Of a block's steps, with no other block to hide their latency.
  double idle_block_share;  ///< Of a block's cost, for one that finds its expert on another rank.
  double reread_share;      ///< Of an expert's weights, what each further tile reads from DRAM.
  double row_passes;        ///< Over the rank's rows, at the model's width,
  double inner_passes;      ///< and at an expert's.
  double all_row_passes;    ///< Over every rank's rows,
  double all_inner_passes;
  double token_passes;  ///< and over the tokens.
  double sort_ns;       ///< For each row of every rank.
  double choice_ns;     ///< For each token and expert.
  double expert_ns;     ///< Setting up one of the rank's experts.
};

const std::vector<learn::NamedConstant<GroupedConstants>>& grouped_infos() {
  using enum learn::ConstantKind;
  using C = GroupedConstants;
  static const auto infos = with_board_constants<C>({
      {"feed_cost", &C::feed_cost, kernel, 1.0},
      {"least_rows", &C::least_rows, kernel, 0.8},
      {"most_rows", &C::most_rows, kernel, 0.4},
      {"weight_cycles", &C::weight_cycles, kernel, 1.0},
      {"lone_cost", &C::lone_cost, kernel, 0.5},
      {"idle_block_share", &C::idle_block_share, kernel, 1.5},
      {"reread_share", &C::reread_share, kernel, 1.0, true},
      {"row_passes", &C::row_passes, kernel, 0.6},
      {"inner_passes", &C::inner_passes, kernel, 0.6},
      {"all_row_passes", &C::all_row_passes, kernel, 1.5},
      {"all_inner_passes", &C::all_inner_passes, kernel, 1.5},
      {"token_passes", &C::token_passes, kernel, 0.8},
      {"sort_ns", &C::sort_ns, kernel, 1.2},
      {"choice_ns", &C::choice_ns, kernel, 1.2},
      {"expert_ns", &C::expert_ns, kernel, 1.2},
  });
  return infos;
}

GroupedConstants starting_grouped_constants(const Query& like) {
  const bool is_tensor = physics::engine_of(like) == physics::Engine::tensor;
  GroupedConstants c{};
  static_cast<physics::Constants&>(c) = starting_board_constants(like);
  // Choosing, sorting, two GEMMs, the activation and the sum: seven kernels or so.
  c.launch_us = 20;
  // Gathering a tile's rows, and scattering its result.
  c.block_cycles = 1500;
  // Grouped kernels reach about 70% of the peak.
  c.feed_cost = 0.4;
  c.least_rows = is_tensor ? 16 : 1;
  c.most_rows = 128;
  // Narrow weights are widened by the ordinary cores, about 128 a cycle.
  c.weight_cycles = like.gemm.weight_bytes() < element_bytes(like.gemm.dtype) ? 0.008 : 0.002;
  // Libraries cut the tiles finer when there are few.
  c.lone_cost = 0.7;
  // It returns at once.
  c.idle_block_share = 0.05;
  // Neighbouring tiles run together, and share their weights through L2.
  c.reread_share = 0.1;
  // A row is gathered, and its result is written and read again for the sum.
  c.row_passes = 2;
  // The first GEMM's result is read by the activation, which writes the second one's input.
  c.inner_passes = 3;
  // Some engines clear, activate or sum the rows of other ranks too.
  c.all_row_passes = 0.3;
  c.all_inner_passes = 0.3;
  // The input is read, and the sum written.
  c.token_passes = 1.5;
  // A few blocks count the rows.
  c.sort_ns = 0.3;
  c.choice_ns = 0.01;
  c.expert_ns = 20;
  return c;
}

class GroupedPhysics final : public FusedPhysics {
 public:
  GroupedPhysics(const Query& like, const GroupedConstants& constants)
      : FusedPhysics(like, constants), m_constants(constants) {}

  [[nodiscard]] physics::Estimate estimate(const Query& query) const override {
    const GroupedConstants& c = m_constants;
    const Shape& shape = shape_of(query);
    const Load& load = load_of(query);
    const double tokens = real(shape.tokens);
    const double hidden = real(shape.hidden);
    const double width = real(shape.width());
    const double up_width = shape.is_gated ? 2 * width : width;
    const double all_rows = tokens * real(shape.active);

    // Engines choose the tile by an expert's mean rows, as they do not know its own.
    const double tile_rows =
        std::max(c.least_rows, std::min(all_rows / real(shape.experts), c.most_rows));
    // An expert's last tile is half empty, unless all have the same rows.
    const double spare = shape.routing.kind == Routing::Kind::balanced ? 0.1 : 0.5;
    const double full_tiles = load.rows / tile_rows;
    const double tiles =
        std::max(load.touched + spare * full_tiles * (1 - load.touched / load.rows),
                 full_tiles + spare * load.touched);
    const double idle_tiles = (all_rows - load.rows) / tile_rows;
    physics::Schedule schedule{.tile = {.m = tile_rows}};
    add_product(query, tiles, idle_tiles, up_width, hidden, schedule);
    add_product(query, tiles, idle_tiles, hidden, width, schedule);

    const double activation_bytes = output_element_bytes(query.gemm.dtype);
    const double weight_bytes = shape.weights() * query.gemm.weight_bytes();
    const double passed_elements =
        hidden *
            (c.row_passes * load.rows + c.all_row_passes * all_rows + c.token_passes * tokens) +
        (up_width + width) / 3 * (c.inner_passes * load.rows + c.all_inner_passes * all_rows);
    return run(
        query, c,
        {.schedule = schedule,
         .streamed_bytes = weight_bytes * std::lerp(load.touched, tiles, c.reread_share) +
                           load.rows * (hidden + up_width + width) * activation_bytes,
         .serial_bytes = passed_elements * activation_bytes,
         .further_us = 1e-3 * (c.sort_ns * all_rows + c.choice_ns * tokens * real(shape.experts) +
                               c.expert_ns * real(shape.experts / shape.expert))});
  }

  void describe(const Query& query, const physics::Estimate& estimate,
                std::span<float> features) const override {
    describe_run(query, estimate, features);
    const Shape& shape = shape_of(query);
    const Load& load = load_of(query);
    const double tokens = real(shape.tokens);
    const double all_rows = tokens * real(shape.active);
    const double held = real(shape.experts / shape.expert);
    const std::array values{tokens,
                            real(shape.width()),
                            real(shape.expert),
                            shape.routing.exponent,
                            held,
                            all_rows,
                            all_rows / real(shape.experts),
                            tokens / real(shape.experts),
                            tokens / held,
                            all_rows / held,
                            load.rows,
                            load.touched,
                            load.rows / load.touched,
                            load.most_rows,
                            family().operations(query) / estimate.schedule.padded_operations};
    store(values, features.subspan(kSharedFeatures));
  }

 private:
  /// Adds one grouped GEMM, of that many tiles of rows.
  void add_product(const Query& query, double tiles, double idle_tiles, double columns,
                   double depth, physics::Schedule& schedule) const {
    constexpr double kTileColumns = 128;
    const GroupedConstants& c = m_constants;
    const double rows = schedule.tile.m;
    const double panels = std::ceil(columns / kTileColumns);
    const double blocks = tiles * panels;
    const double tile_columns = std::min(columns, kTileColumns);
    const double block_bytes =
        depth * (tile_columns * query.gemm.weight_bytes() + rows * element_bytes(query.gemm.dtype));
    const double block_operations = 2 * rows * tile_columns * depth;
    const double math_cycles =
        block_operations * operation_cycles(c.feed_cost) + tile_columns * depth * c.weight_cycles;
    const double load_cycles = block_bytes / c.sm_bytes_per_cycle;
    const double loop_cycles = std::sqrt(math_cycles * math_cycles + load_cycles * load_cycles);
    const double ends_cycles = c.block_cycles * (0.25 + rows / 170);
    // How many blocks there are is partly chance, so the last wave is half empty.
    const double even_share = blocks / sm_count();
    const double busiest =
        std::max(c.lone_cost, even_share + 0.5 * c.last_wave_cost * std::min(even_share, 1.0));
    schedule.blocks = std::max(schedule.blocks, blocks);
    schedule.math_cycles += busiest * math_cycles;
    schedule.load_cycles += busiest * load_cycles;
    schedule.cycles += busiest * (loop_cycles + ends_cycles) +
                       c.idle_block_share * ends_cycles * idle_tiles * panels / sm_count();
    schedule.l2_bytes += blocks * block_bytes;
    schedule.padded_operations += blocks * block_operations;
  }

  GroupedConstants m_constants;
};

}  // namespace

const std::vector<learn::Constant>& grouped_constants() {
  static const auto all = learn::constants_of(grouped_infos(), {{"dispatch_us", 6}});
  return all;
}

/// Few models were measured, so their own sizes are left out: trees would take one model's quirks
/// for a law.
std::span<const std::string_view> grouped_features() {
  static const auto all = with_shared_features(
      {"tokens", "width", "ranks", "skew", "held_experts", "all_rows", "mean_rows",
       "tokens_for_each_expert", "tokens_for_each_held", "rows_for_each_held", "rows", "touched",
       "rows_for_each_touched", "most_rows", "tile_fill"});
  return all;
}

std::unique_ptr<learn::Physics> grouped_physics(const Query& like,
                                                const learn::ConstantOffsets& offsets) {
  return std::make_unique<GroupedPhysics>(
      like, learn::shifted_by(starting_grouped_constants(like), grouped_infos(), offsets));
}

}  // namespace gemmcast::ops::experts
