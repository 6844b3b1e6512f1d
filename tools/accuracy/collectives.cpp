#include "collectives.hpp"

#include "figures.hpp"
#include "forest/parallel.hpp"
#include "ops/registry.hpp"

namespace gemmcast::accuracy {
namespace {

std::string lines_by_operation(const std::string& test, const Outcomes& outcomes) {
  return line_of(test, outcomes) + detail_lines(outcomes, [](const Query& query) {
           return learn::family_of(query).traits(query).variant;
         });
}

/// Works on the parts side by side, and joins their outcomes in order.
template <typename Part>
Outcomes outcomes_over(std::span<const Part> parts, const auto& outcomes_for) {
  std::vector<Outcomes> each(parts.size());
  forest::parallel_for(parts.size(), forest::available_threads(),
                       [&](std::size_t at) { each[at] = outcomes_for(parts[at]); });
  Outcomes all;
  for (const Outcomes& own : each) std::ranges::copy(own, std::back_inserter(all));
  return all;
}

Outcomes held_out(std::span<const Fold> folds, bool is_built_in_recipe = true) {
  return outcomes_over(folds, [&](const Fold& fold) {
    const Rows rows = is_built_in_recipe ? trusted_collectives(fold.training) : fold.training;
    return outcomes_of(train(rows, {.threads = 1}).model, fold.test);
  });
}

/// Each machine's all-reduces, given as a link to a model that has no row of their lab.
std::string imported_lines(const Rows& rows) {
  constexpr std::size_t kFolds = 5;
  Outcomes all;
  std::string details;
  for (const std::string lab : {"aiconfigurator", "deepbench", "vidur"}) {
    const Fold fold =
        split_off(rows, [&](const Measurement& row) { return row.source.starts_with(lab); });
    const Model base = train(trusted_collectives(fold.training), usual_options()).model;
    std::map<std::string, std::map<std::uint64_t, Rows>> machines;
    for (const Measurement* row : fold.test) {
      Cells cells = ops::cells_of(*row->query.operation);
      if (cells["op"] == "all_reduce")
        machines[row->source + row->query.device->name + cells["link"] + cells["gpus"] +
                 cells["node_gpus"]][std::stoull(cells["bytes"])]
            .push_back(row);
    }
    std::vector<Fold> folds;
    for (const auto& [machine, by_size] : machines) {
      for (std::size_t turn = 0; turn < kFolds; ++turn) {
        Fold& sizes = folds.emplace_back();
        for (std::size_t at = 0; const auto& [bytes, alike] : by_size)
          std::ranges::copy(
              alike, std::back_inserter(at++ % kFolds == turn ? sizes.test : sizes.training));
      }
    }
    const Outcomes own = outcomes_over<Fold>(folds, [&](const Fold& sizes) {
      return outcomes_of(calibrate(base, sizes.training, {.calibrate_intervals = false}).model,
                         sizes.test);
    });
    details += line_of("… `" + lab + "`", own);
    std::ranges::copy(own, std::back_inserter(all));
  }
  return line_of("An all-reduce given as `--link`, message sizes held out", all) + details;
}

}  // namespace

Rows read_collectives(Bench& bench) {
  // Model-labelled: about what one node reaches, in Gbit/s.
  const std::map<std::string, std::string> vidurs_networks{{"a100-sxm-80gb", "100"},
                                                           {"a100-pcie-80gb", "25"}};
  std::vector<Measurement> rows;
  for (const Measurement* published : bench.read_file("system/collectives.csv")) {
    Measurement& row = rows.emplace_back(*published);
    const auto network = vidurs_networks.find(row.query.device->name);
    if (row.source != "vidur" || network == vidurs_networks.end()) continue;
    Cells cells = ops::cells_of(*row.query.operation);
    cells["network_gbps"] = network->second;
    row.query.operation = ops::read_operation(cells, row.query);
  }
  return bench.keep(std::move(rows));
}

Rows trusted_collectives(const Rows& rows) {
  // Vidur's profiler counts the wait for a late peer, so within a node its small all-reduces take
  // either their own time or about 40 µs.
  return where(rows, [](const Measurement& row) {
    const learn::Family& family = learn::family_of(row.query);
    const learn::Traits traits = family.traits(row.query);
    return row.source != "vidur" || traits.variant != "all_reduce" || traits.unit == "network" ||
           family.sizes(row.query).fixed[0] >= 1U << 23U;
  });
}

std::string test_collectives(Bench& bench) {
  const Rows rows = read_collectives(bench);
  // Nothing that was read from a lab's own rows may help where that lab is left out.
  const Rows as_published = bench.read_file("system/collectives.csv");
  const std::vector<Fold> folds = make_folds(rows, Split::shape, 0);
  std::string text(kScoreHeader);
  text +=
      line_of("Message sizes held out: the validation fold", held_out(std::span(folds).first(1)));
  text += lines_by_operation("Message sizes held out: the four test folds",
                             held_out(std::span(folds).subspan(1)));
  for (const std::string lab : {"aiconfigurator", "vidur"}) {
    const auto is_own = [&](const Measurement& row) { return row.source.starts_with(lab); };
    text += lines_by_operation("`" + lab + "` alone, message sizes held out",
                               held_out(make_folds(where(rows, is_own), Split::shape, 0), false));
    text += line_of(
        "All of `" + lab + "` left out",
        held_out(std::array{Fold{split_off(rows, is_own).training, where(as_published, is_own)}}));
  }
  std::vector<Fold> by_gpu =
      make_folds(bench.read_operations("engine-all-reduce"), Split::device, 0);
  for (Fold& fold : by_gpu) {
    const Rows others = where(rows, [&](const Measurement& row) {
      return row.query.device != fold.test.front()->query.device;
    });
    fold.training = joined(others, fold.training);
  }
  const Outcomes engines = held_out(by_gpu);
  return text + imported_lines(rows) +
         line_of("The engines' all-reduce, each GPU left out", engines) + lines_by_device(engines);
}

}  // namespace gemmcast::accuracy
