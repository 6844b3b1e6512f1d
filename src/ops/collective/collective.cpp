#include "collective.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "data/column_names.hpp"
#include "exchange.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast::ops {
namespace {

/// By Exchange::Kind, and then nccl-tests' spellings of the last two.
constexpr auto kExchangeNames =
    std::to_array<std::string_view>({"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                     "send_recv", "alltoall", "sendrecv"});
constexpr std::size_t kExchangeKinds = 5;

struct Collective final : Operation {
  Exchange exchange;
  std::string link;

  [[nodiscard]] std::string_view name() const {
    return kExchangeNames[static_cast<std::size_t>(exchange.kind)];
  }
  [[nodiscard]] const learn::Family& family() const override { return collective_family(); }
  [[nodiscard]] std::vector<std::pair<std::string, Cell>> cells() const override {
    return {{"op", cell_of(name())},
            {"gpus", exchange.gpus},
            {"bytes", static_cast<std::int64_t>(exchange.bytes)},
            {"link", link},
            {"node_gpus", exchange.fabric.node_gpus}};
  }
  [[nodiscard]] std::string title() const override {
    return fmt::format("{} of {:.0f} bytes among {} GPUs over {}{}", name(), exchange.bytes,
                       exchange.gpus, link,
                       exchange.nodes() > 1 ? fmt::format(" in {:g} nodes", exchange.nodes()) : "");
  }
};

const Collective& collective_of(const Query& query) {
  return static_cast<const Collective&>(*query.operation);
}

constexpr auto kExchangeFeatures =
    std::to_array<std::string_view>({"bytes", "bytes_for_each_peer", "sent_bytes", "gpus", "nodes",
                                     "collective", "link_rate", "launch_share"});

class ExchangePhysics final : public learn::Physics {
 public:
  explicit ExchangePhysics(const ExchangeConstants& constants) : m_constants(constants) {}

  [[nodiscard]] physics::Estimate estimate(const Query& query) const override {
    physics::Estimate estimate = estimate_exchange(collective_of(query).exchange, m_constants);
    // A start for measured power to correct: a GPU that copies is awake, and does little else.
    estimate.power_w = std::lerp(query.device->idle_w, query.device->tdp_w, 0.15);
    return estimate;
  }

  void describe(const Query& query, const physics::Estimate& estimate,
                std::span<float> features) const override {
    const Exchange& exchange = collective_of(query).exchange;
    const auto gpus = static_cast<double>(exchange.gpus);
    const std::array<double, kExchangeFeatures.size()> values{
        exchange.bytes,
        exchange.bytes / gpus,
        exchange.sent_bytes(gpus),
        gpus,
        exchange.nodes(),
        static_cast<double>(exchange.kind),
        exchange.weakest_pair().link.gb_s,
        estimate.launch_ms / estimate.runtime_ms};
    std::ranges::transform(values, features.begin(),
                           [](double value) { return static_cast<float>(value); });
  }

 private:
  ExchangeConstants m_constants;
};

// nccl-tests means 2^20 by its M, and a setting means a million, as everywhere else.
constexpr auto kByteSuffixes = std::to_array<Suffix>({{"b", 1},
                                                      {"k", 1e3},
                                                      {"kb", 1e3},
                                                      {"m", 1e6},
                                                      {"mb", 1e6},
                                                      {"g", 1e9},
                                                      {"gb", 1e9},
                                                      {"ki", 0x1p10},
                                                      {"kib", 0x1p10},
                                                      {"mi", 0x1p20},
                                                      {"mib", 0x1p20},
                                                      {"gi", 0x1p30},
                                                      {"gib", 0x1p30}});

class Collectives final : public learn::Family {
 public:
  [[nodiscard]] std::string_view key_prefix() const override { return "collective|"; }

  [[nodiscard]] std::vector<std::string_view> operation_names() const override {
    return {kExchangeNames.begin(), kExchangeNames.end()};
  }

  [[nodiscard]] std::vector<learn::Column> columns() const override {
    return {{"gpus", "N", "Of a collective"},
            {"bytes", "N", "A collective's whole buffer on one GPU, as nccl-tests gives it"},
            {"link", "LINK",
             "pcie, pcie-dual, nvlink, nvswitch or network (default: the device's usual one)"},
            {"node_gpus", "N", "GPUs in a node (default 8)"}};
  }

  [[nodiscard]] std::shared_ptr<const Operation> read(const learn::CellReader& cell,
                                                      const Query& like) const override {
    constexpr std::int64_t kMostGpus = 1 << 24;
    auto collective = std::make_shared<Collective>();
    Exchange& exchange = collective->exchange;
    const auto place = static_cast<std::size_t>(
        std::ranges::find(kExchangeNames, plain_column_name(cell("op"))) - kExchangeNames.begin());
    exchange.kind = static_cast<Exchange::Kind>(place < kExchangeKinds ? place : place - 2);
    const bool is_pair = exchange.kind == Exchange::Kind::send_recv && cell("gpus").empty();
    exchange.gpus = is_pair ? 2 : parse_count(cell("gpus"), "gpus");
    if (exchange.gpus < 2 || exchange.gpus > kMostGpus)
      throw InputError(
          fmt::format("a collective takes from 2 to {} GPUs, not {}", kMostGpus, exchange.gpus));
    // nccl-tests rounds its smallest sizes down to nothing.
    exchange.bytes = cell("bytes") == "0"
                         ? 0
                         : static_cast<double>(parse_count(cell("bytes"), "bytes", kByteSuffixes));
    if (exchange.bytes > 0x1p53) throw InputError("bytes is too large: " + quote(cell("bytes")));
    Fabric& fabric = exchange.fabric =
        fabric_of(cell("link").empty() ? "auto" : cell("link"), *like.device);
    // A link that spells out its nodes is the more exact of the two.
    const bool has_own_nodes = fabric.name.ends_with("-per-node");
    if (!cell("node_gpus").empty() && !has_own_nodes) {
      fabric.node_gpus = parse_count(cell("node_gpus"), "node_gpus");
    } else if (!cell("nodes").empty() && cell("nodes") != "1" && !has_own_nodes) {
      fabric.node_gpus =
          std::max<std::int64_t>(1, exchange.gpus / parse_count(cell("nodes"), "nodes"));
    }
    collective->link = fabric.usual_name;
    return collective;
  }

  [[nodiscard]] const std::vector<learn::Constant>& constants() const override {
    return exchange_constants();
  }
  [[nodiscard]] std::span<const std::string_view> features() const override {
    return kExchangeFeatures;
  }

  [[nodiscard]] std::unique_ptr<learn::Physics> physics(
      const Query& like, const learn::ConstantOffsets& offsets) const override {
    return std::make_unique<ExchangePhysics>(
        exchange_constants(collective_of(like).exchange, like.engine.has_value(), offsets));
  }

  /// A switch that sums can halve an all-reduce's traffic, and a host may be better than its
  /// preset.
  [[nodiscard]] double least_ms(const Query& query) const override {
    const Exchange& exchange = collective_of(query).exchange;
    return exchange.sent_bytes(static_cast<double>(exchange.gpus)) /
           (2e6 * std::max(exchange.fabric.near.link.gb_s, exchange.fabric.network.gb_s));
  }

  [[nodiscard]] learn::Traits traits(const Query& query) const override {
    const Collective& collective = collective_of(query);
    const Exchange& exchange = collective.exchange;
    const bool spans_nodes = exchange.nodes() > 1;
    const Fabric::Pair& pair = exchange.weakest_pair();
    return {
        .unit = spans_nodes      ? "network"
                : pair.is_nvlink ? "nvlink"
                : pair.is_staged ? "host"
                                 : "pcie",
        .variant = std::string(collective.name()),
        .kernels = collective.link + (spans_nodes ? "+network" : ""),
        .size_class = fmt::format("{}/{}", exchange.local_gpus(), std::min(exchange.nodes(), 2.0)),
        .error_pool = "collective",
        .has_engine_kernels = exchange.is_engines_to_run()};
  }

  [[nodiscard]] Position position_of(const Query& query) const override {
    const Exchange& exchange = collective_of(query).exchange;
    // A doubling of the GPUs changes more than one of the bytes.
    return {{static_cast<float>(std::log2(std::max(exchange.bytes, 1.0))) / 2,
             static_cast<float>(std::log2(exchange.local_gpus())),
             static_cast<float>(std::log2(exchange.nodes()))}};
  }

  [[nodiscard]] learn::Sizes sizes(const Query& query) const override {
    return {.fixed = {static_cast<std::uint64_t>(collective_of(query).exchange.bytes)}};
  }

  /// Hosts of one kind differ severalfold.
  [[nodiscard]] std::optional<double> specification_log_error() const override { return 0.7; }
  [[nodiscard]] bool estimates_power(const Query& /*query*/) const override { return false; }
};

}  // namespace

const learn::Family& collective_family() {
  static const Collectives family;
  return family;
}

}  // namespace gemmcast::ops
