#include "measure_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"
#include "setup.hpp"

namespace gemmcast::cli {
namespace {

using namespace measure;

template <typename Parse>
auto list_of(const Arguments::Value& text, const Parse& parse) {
  std::vector<decltype(parse(std::string_view()))> values;
  if (!text) return values;
  for (const std::string_view item : split(*text, ',')) values.push_back(parse(item));
  return values;
}

std::vector<std::int64_t> sizes_of(const Arguments::Value& text, std::string_view flag) {
  return text ? parse_sizes(*text, flag) : std::vector<std::int64_t>{};
}

std::vector<std::string> tiles_of(const Arguments::Value& text) {
  std::vector<std::string> tiles;
  for (const std::string_view item : list_of(text, trim)) {
    if (item.find_first_of(":.") == std::string_view::npos) {
      tiles.emplace_back(item);
      continue;
    }
    for (const std::int64_t edge : parse_sizes(item, "--tile", true))
      tiles.push_back(std::to_string(edge));
  }
  return tiles;
}

void set_registers(Kernel& kernel, std::string_view text) {
  const std::vector<std::string_view> sizes = split(text, 'x');
  if (sizes.size() != 2)
    throw InputError(
        fmt::format("--registers must be ROWSxCOLUMNS, such as 6x16, not {}", quote(text)));
  kernel.set_parameter("p_mr", static_cast<double>(parse_count(sizes[0], "--registers")));
  kernel.set_parameter("p_nr", static_cast<double>(parse_count(sizes[1], "--registers")));
}

template <typename Value, typename Setter>
void vary(std::vector<Kernel>& kernels, const std::vector<Value>& values, const Setter& set) {
  if (values.empty()) return;
  if (kernels.size() * values.size() > kMostPoints)
    throw InputError("there are too many kernels to sweep");
  std::vector<Kernel> varied;
  for (const Kernel& kernel : kernels) {
    for (const Value& value : values) set(varied.emplace_back(kernel), value);
  }
  kernels = std::move(varied);
}

int narrowed(std::int64_t count) {
  return static_cast<int>(std::min<std::int64_t>(count, 1 << 30));
}

/// The family that the other flags point to, when --kernel is absent.
std::optional<std::string> implied_family(const Arguments& a) {
  if (a.registers) return "blocked";
  if (a.stages || a.warps || a.split_k) return "cutlass";
  if (!a.tile) return std::nullopt;
  if (to_lower(*a.tile).find('x') == std::string::npos) return "tiled";
  return to_lower(a.device.value_or("")) == "host" ? "blocked" : "cutlass";
}

Axes axes_of(const Arguments& a) {
  const auto scalar = [](std::string_view flag) {
    return [flag](std::string_view text) { return parse_scalar(text, flag); };
  };
  Axes axes{list_of(a.dtype, parse_dtype),          list_of(a.layout, parse_layout),
            list_of(a.regime, parse_regime),        sizes_of(a.batch, "--batch"),
            list_of(a.alpha, scalar("--alpha")),    list_of(a.beta, scalar("--beta")),
            sizes_of(a.kernel_threads, "--threads")};
  axes.operands = list_of(a.operand_values, parse_operand_values);
  for (const KernelLabel& label :
       list_of(a.kernel ? a.kernel : implied_family(a), decode_kernel_label)) {
    if (label.is_vendor_choice)
      throw InputError(
          "a vendor library's kernel cannot be asked for by name: use --kernel cublas");
    axes.kernels.push_back(label.kernel);
    const bool is_new =
        label.layout && std::count(axes.layouts.begin(), axes.layouts.end(), *label.layout) == 0;
    if (is_new && !a.layout) axes.layouts.push_back(*label.layout);
  }
  vary(axes.kernels, tiles_of(a.tile), set_tile);
  vary(axes.kernels, list_of(a.registers, trim), set_registers);
  vary(axes.kernels, sizes_of(a.stages, "--stages"),
       [](Kernel& kernel, std::int64_t count) { kernel.stages = narrowed(count); });
  vary(axes.kernels, sizes_of(a.split_k, "--split-k"),
       [](Kernel& kernel, std::int64_t count) { kernel.split_k = narrowed(count); });
  vary(axes.kernels, sizes_of(a.warps, "--warps"), [](Kernel& kernel, std::int64_t count) {
    kernel.set_parameter("p_warps", narrowed(count));
  });
  return axes;
}

void add_rows_of(const std::string& path, const std::vector<Query>& variants, bool dtype_was_given,
                 const Catalogue& catalogue, std::vector<Query>& queries) {
  // Read once, as it may be standard input.
  importers::ForeignFile file(path);
  std::string text;
  if (file.kind() == importers::Kind::table) {
    text = file.as_text();
  } else {
    const std::vector<std::string> columns = file.columns();
    text = csv_line(Row(columns.begin(), columns.end()));
    file.read(catalogue, {.allows_no_device = true, .warn = warn},
              [&](const Row& row) { text += csv_line(row); });
  }
  for (const Query& variant : variants) {
    TableReader table(printable(path), text, {"m", "n", "k"});
    const ReadOptions options{variant, dtype_was_given, true};
    QueryReader reader(table, catalogue, options);
    while (queries.size() <= kMostPoints && table.next()) queries.push_back(reader.read());
  }
}

}  // namespace

SweepRequest::SweepRequest(const Arguments& a) : input(a.input), axes(axes_of(a)) {
  if (a.preset)
    preset =
        static_cast<SweepPreset>(1 + choice_of(a.preset, "--preset", {"calibration", "paper"}));
  for (const std::string& text : a.operands) {
    const std::vector<Gemm> more = parse_shapes(text);
    shapes.insert(shapes.end(), more.begin(), more.end());
    if (shapes.size() > kMostPoints)
      throw InputError(fmt::format("there are over {} shapes", kMostPoints));
  }
  if (a.seed) protocol_options.seed = parse_seed(*a.seed);
  if (a.budget) budget_s = parse_duration_s(*a.budget, "--budget");
  if (a.soak) soak_s = parse_duration_s(*a.soak, "--soak");
  if (preset == SweepPreset::calibration) {
    budget_s = budget_s.value_or(300);
    // Many fair points teach more than a few exact ones.
    protocol_options.target_error = 0.01;
    protocol_options.point_budget_s = 0.3;
  }
  if (a.point_budget)
    protocol_options.point_budget_s = parse_duration_s(*a.point_budget, "--point-budget");
  if (a.shard) {
    shard = parse_shard(*a.shard);
  } else if (!a.sbatch && !a.soak && !a.self_check) {
    shard = shard_of_array_task([](const char* name) { return std::getenv(name); });
  }

  const bool has_shapes = !shapes.empty() || input;
  if (a.self_check && (has_shapes || a.preset || a.soak || a.sbatch || a.output || a.dry_run))
    throw InputError(
        "--self-check chooses its own shapes and writes no file: give it --device alone");
  if (a.preset && has_shapes) throw InputError("give either --preset, or shapes and --input");
  if (a.soak && (a.preset || a.sbatch || a.shard || a.budget))
    throw InputError(
        "--soak loops one kernel, so it takes no --preset, --budget, --shard or --sbatch");
  if (a.sbatch && (a.shard || a.dry_run || !a.output || input == "-"))
    throw InputError("--sbatch needs -o, and takes no --shard, --dry-run or standard input");
  if (!has_shapes && !a.preset && !a.soak && !a.self_check)
    throw InputError("give shapes such as 512x512x512, --input FILE, or --preset calibration");
}

std::vector<Point> SweepRequest::plan(const Protocol& protocol, const Catalogue& catalogue,
                                      const std::shared_ptr<const Device>& device) const {
  const Query base{{.dtype = usual_dtype(*device)}, device};
  if (!device->is_cpu() && !axes.threads.empty())
    throw InputError("--threads is for --device host");
  const std::uint64_t seed = protocol_options.seed;
  if (preset == SweepPreset::calibration)
    return plan_calibration(protocol, base, axes, budget_s.value(), seed, shard);
  if (preset == SweepPreset::paper)
    return plan_points(protocol.backend(), paper_queries(base, axes), seed, shard);

  std::vector<Query> variants = cross(base, axes);
  for (Query& variant : variants) {
    if (variant.kernel.simt_only && axes.dtypes.empty()) variant.gemm.dtype = Dtype::fp32;
    if (soak_s) variant.regime = Regime::sustained;
  }
  const std::int64_t soak_edge = device->is_cpu() ? 1024 : 8192;
  const std::vector<Gemm> sizes =
      shapes.empty() && !input ? std::vector<Gemm>{{soak_edge, soak_edge, soak_edge}} : shapes;
  if (sizes.size() * variants.size() > kMostPoints)
    throw InputError(fmt::format("the sweep has over {} points: split it up", kMostPoints));
  std::vector<Query> queries;
  for (const Gemm& size : sizes) {
    for (const Query& variant : variants) {
      Gemm& gemm = queries.emplace_back(variant).gemm;
      std::tie(gemm.m, gemm.n, gemm.k) = std::tie(size.m, size.n, size.k);
    }
  }
  if (input) add_rows_of(*input, variants, !axes.dtypes.empty(), catalogue, queries);
  if (queries.empty())
    throw InputError(fmt::format("{} has no rows", printable(input.value_or(""))));
  return plan_points(protocol.backend(), queries, seed, shard);
}

}  // namespace gemmcast::cli
