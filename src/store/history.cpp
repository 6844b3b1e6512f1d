#include "history.hpp"

#include <zlib.h>

#include <set>

#include "archive.hpp"
#include "core/text.hpp"
#include "data/conditions.hpp"
#include "forest/parallel.hpp"
#include "model_file.hpp"
#include "ops/registry.hpp"

namespace gemmcast {
namespace {

/// A row with a name in place of its device, and text for its operation and its conditions.
struct StoredRow {
  Measurement row;
  std::string device;
  Cells cells;
};

void transfer_row(auto& archive, auto& stored) {
  const auto number = [&](auto& value) { archive.scalar(value); };
  const auto maybe = [&](auto&... values) { (archive.optional(values, number), ...); };
  const auto each = [&](auto&... values) { (archive.scalar(values), ...); };
  auto& query = stored.row.query;
  auto& gemm = query.gemm;
  auto& kernel = query.kernel;
  archive.scalars(stored.device);
  archive.map(stored.cells, [&](auto& cell) { archive.scalars(cell); });
  each(gemm.m, gemm.n, gemm.k, gemm.batch, gemm.dtype, gemm.layout, gemm.alpha, gemm.beta);
  archive.scalars(kernel.family);
  maybe(kernel.tile_m, kernel.tile_n, kernel.tile_k, kernel.stages, kernel.split_k);
  each(kernel.simt_only, kernel.thread_per_output, kernel.quantizes_input, kernel.uses_warp_mma);
  archive.list(kernel.parameters, [&](auto& parameter) {
    archive.scalars(parameter.first);
    number(parameter.second);
  });
  each(query.regime, query.operands, stored.row.runtime_ms);
  maybe(query.power_limit_w, query.sm_clock_mhz, stored.row.power_w);
  each(stored.row.has_lagging_power, stored.row.has_flushed_events);
  archive.scalars(stored.row.source);
}

/// What a row says of its own method, by the name of the cell that holds it.
constexpr auto kStoredFlags = std::to_array<std::pair<const char*, bool Measurement::*>>(
    {{"x_graph_replay", &Measurement::is_graph_replay},
     {"x_first_launch", &Measurement::has_first_launch},
     {"x_contended", &Measurement::contended}});

StoredRow as_stored(const Measurement& row) {
  StoredRow stored{row, row.query.device->name, stated_conditions(row.query)};
  if (row.query.operation) stored.cells.merge(ops::cells_of(*row.query.operation));
  for (const auto& [name, flag] : kStoredFlags) {
    if (row.*flag) stored.cells[name] = "1";
  }
  return stored;
}

std::string pack_rows(const Rows& rows) {
  ArchiveWriter archive;
  // A label says only which rows belong together, so a number does as well.
  std::map<std::string_view, std::size_t> sources;
  for (const Measurement* row : rows) {
    StoredRow stored = as_stored(*row);
    stored.row.source =
        std::to_string(sources.try_emplace(row->source, sources.size()).first->second);
    transfer_row(archive, std::as_const(stored));
  }
  uLongf size = compressBound(archive.bytes.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(archive.bytes.data()), archive.bytes.size()) != Z_OK)
    throw std::bad_alloc();
  ArchiveWriter header;
  header.scalar(static_cast<std::uint64_t>(archive.bytes.size()));
  return header.bytes + packed.substr(0, size);
}

void for_each_stored_row(std::string_view packed, const std::function<void(StoredRow&)>& take) {
  // The most that deflate can do.
  constexpr std::uint64_t kMostRatio = 1032;
  ArchiveReader header(packed);
  std::uint64_t stated_size = 0;
  header.scalar(stated_size);
  std::string bytes(std::min(stated_size, kMostRatio * packed.size()), '\0');
  uLongf size = bytes.size();
  if (uncompress(reinterpret_cast<Bytef*>(bytes.data()), &size,
                 reinterpret_cast<const Bytef*>(header.rest().data()),
                 header.rest().size()) != Z_OK)
    throw InputError("its rows cannot be unpacked");
  for (ArchiveReader archive(bytes); !archive.rest().empty();) {
    StoredRow stored;
    transfer_row(archive, stored);
    take(stored);
  }
}

std::vector<Measurement> unpack_rows(std::string_view packed, const Catalogue& catalogue) {
  std::vector<Measurement> rows;
  for_each_stored_row(packed, [&](StoredRow& stored) {
    for (const auto& [name, flag] : kStoredFlags) stored.row.*flag = stored.cells.erase(name) > 0;
    Query& query = stored.row.query;
    if (query.gemm.dtype > kDtypes.back() || query.gemm.layout > Layout::tt ||
        query.regime > Regime::call)
      throw InputError("a row is inconsistent");
    query.device = catalogue.find(stored.device).device;
    for (const Condition& condition : conditions()) {
      if (const auto cell = stored.cells.find(condition.column); cell != stored.cells.end())
        condition.set(query, cell->second);
    }
    if (stored.cells.contains("op"))
      query.operation = ops::operation_reader(stored.cells).read(nullptr, query);
    rows.push_back(std::move(stored.row));
  });
  return rows;
}

/// Its bytes, less what depends on its neighbours or on the release that stored it.
std::string key_of(StoredRow stored) {
  stored.row.source.clear();
  for (const auto& [name, flag] : kStoredFlags) stored.cells.erase(name);
  ArchiveWriter archive;
  transfer_row(archive, std::as_const(stored));
  return std::move(archive.bytes);
}

std::set<std::string> distinct_rows(const History& history) {
  std::set<std::string> rows;
  for (const History::Fit& fit : history.fits)
    for_each_stored_row(fit.packed_rows, [&](StoredRow& stored) { rows.insert(key_of(stored)); });
  return rows;
}

}  // namespace

std::size_t rows_lacking(const History& held, const History& next) {
  const std::set<std::string> kept = distinct_rows(next);
  return static_cast<std::size_t>(std::ranges::count_if(
      distinct_rows(held), [&](const std::string& row) { return !kept.contains(row); }));
}

std::size_t erase_held(std::vector<Measurement>& rows, const History& history) {
  const std::set<std::string> held = distinct_rows(history);
  return std::erase_if(
      rows, [&](const Measurement& row) { return held.contains(key_of(as_stored(row))); });
}

std::shared_ptr<const History> history_after(const Model* base, const Rows& rows,
                                             const TrainOptions& options) {
  History history;
  if (base != nullptr && base->history) {
    history = *base->history;
  } else if (base != nullptr && (!base->offsets.empty() || !base->layers.empty())) {
    return nullptr;
  }
  history.fits.push_back(
      {base != nullptr, options.calibrate_intervals, options.seed, pack_rows(rows)});
  return std::make_shared<const History>(std::move(history));
}

Model fit_again(const History& history, const std::vector<DeviceFields>& devices) {
  Catalogue catalogue;
  for (const DeviceFields& fields : devices) catalogue.adopt(fields);
  Model model = history.starts_from_built_in ? built_in_model() : Model{};
  for (const History::Fit& fit : history.fits) {
    const std::vector<Measurement> rows = unpack_rows(fit.packed_rows, catalogue);
    const TrainOptions options{.seed = fit.seed,
                               .threads = forest::available_threads(),
                               .calibrate_intervals = fit.calibrates_intervals};
    model = (fit.is_calibration ? calibrate(model, all_of(rows), options)
                                : train(all_of(rows), options))
                .model;
  }
  model.was_refitted = true;
  return model;
}

}  // namespace gemmcast
