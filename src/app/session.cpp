#include "gemmcast/session.hpp"

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "backends/local/local.hpp"
#include "core/text.hpp"
#include "forest/parallel.hpp"
#include "gemmcast/error.hpp"
#include "ops/registry.hpp"
#include "runs.hpp"
#include "store/model_file.hpp"
#include "support.hpp"

namespace gemmcast {

Session::Session(SessionOptions options) : m_options(std::move(options)) {
  if (const std::string name = m_options.model.value_or("built-in"); name != "built-in")
    m_model = std::make_shared<const Model>(name == "physics" ? Model{} : load_model(name));
  open();
}

Session::Session(std::shared_ptr<const Model> model, SessionOptions options)
    : m_options(std::move(options)), m_model(std::move(model)) {
  open();
}

void Session::open() {
  m_catalogue.set_prober(probe_local_device);
  if (m_model) {
    for (const DeviceFields& fields : m_model->devices) m_catalogue.adopt(fields);
    if (m_model->jobs.is_stale) {
      const auto model = std::make_shared<Model>(*m_model);
      Findings findings;
      app::fit_runs(model, {model->jobs.runs, model->jobs.workloads}, *this,
                    forest::available_threads(), findings);
      model->was_refitted = true;
      m_model = model;
    }
    if (m_model->was_refitted) {
      m_options.listener.warn(fmt::format(
          "{0} was fitted under another release, so it has been fitted again from its rows. To "
          "keep that: gemmcast calibrate --model {0} -o {0}",
          m_options.model.value_or("MODEL")));
    }
  }
  add_devices(m_options.device_files);
}

void Session::add_devices(const std::vector<std::string>& paths) {
  for (const std::string& path : paths)
    importers::add_any_device_file(m_catalogue, path, {.warn = m_options.listener.warn});
}

Session Session::with_model(std::shared_ptr<const Model> model) const {
  Session other = *this;
  other.m_model = std::move(model);
  return other;
}

const Model& Session::model() const { return m_model ? *m_model : built_in_model(); }

std::shared_ptr<const Device> Session::device(const std::string& name) {
  if (m_options.may_read_files && m_catalogue.is_path(name)) {
    const auto added =
        importers::add_any_device_file(m_catalogue, name, {.warn = m_options.listener.warn});
    if (added.size() > 1)
      throw InputError(
          fmt::format("{} describes {} devices: pass it as --device-file, and name one",
                      printable(name), added.size()));
    return added.front();
  }
  const DeviceMatch match = m_catalogue.find(name);
  if (match.was_ambiguous)
    m_options.listener.note(fmt::format("taking {} to mean {}", quote(name), match.device->name));
  return match.device;
}

std::vector<DeviceInfo> Session::devices(const DevicesRequest& request) {
  std::vector<std::shared_ptr<const Device>> named;
  for (const std::string& name : request.names) named.push_back(device(name));
  std::vector<DeviceInfo> infos;
  for (const auto& one : named.empty() ? m_catalogue.devices() : named) {
    DeviceInfo& info = infos.emplace_back(DeviceInfo{one});
    for (const Dtype dtype : kDtypes) {
      if (one->peak_tflops(dtype) && has_measurements(model(), {{.dtype = dtype}, one}))
        info.measured_dtypes.push_back(dtype);
    }
  }
  return infos;
}

namespace app {

ReadOptions read_options(const QuerySettings& settings, Session& session) {
  ReadOptions options{.dtype_was_given = settings.dtype.has_value(),
                      .warn = session.options().listener.warn,
                      .regime_was_given = settings.regime.has_value(),
                      .operations = ops::operation_reader(settings.operation),
                      .note = session.options().listener.note,
                      .power_limit_pct = settings.power_limit_pct};
  Query& query = options.defaults;
  Gemm& gemm = query.gemm;
  Kernel& kernel = query.kernel;
  if (settings.device) {
    query.device = session.device(*settings.device);
    gemm.dtype = usual_dtype(*query.device);
  }
  if (settings.kernel) {
    const KernelLabel label = decode_kernel_label(*settings.kernel);
    kernel = label.kernel;
    gemm.dtype = label.dtype.value_or(gemm.dtype);
    gemm.layout = label.layout.value_or(gemm.layout);
    gemm.weights = label.weights;
  }
  gemm.dtype = settings.dtype.value_or(gemm.dtype);
  gemm.layout = settings.layout.value_or(gemm.layout);
  gemm.batch = settings.batch.value_or(gemm.batch);
  gemm.alpha = settings.alpha.value_or(gemm.alpha);
  gemm.beta = settings.beta.value_or(gemm.beta);
  if (const auto& tile = settings.tile)
    std::tie(kernel.tile_m, kernel.tile_n, kernel.tile_k) = std::tie(tile->m, tile->n, tile->k);
  if (settings.stages) kernel.stages = settings.stages;
  if (settings.split_k) kernel.split_k = settings.split_k;
  if (settings.warps) kernel.set_parameter("p_warps", *settings.warps);
  if (settings.threads) kernel.set_parameter(kThreadsParameter, *settings.threads);
  query.regime = settings.regime.value_or(query.regime);
  query.power_limit_w = settings.power_limit_w;
  if (settings.power_limit_pct && query.device)
    query.power_limit_w = query.device->tdp_w * *settings.power_limit_pct / 100;
  query.sm_clock_mhz = settings.clock_mhz;
  apply(settings.conditions, query);
  return options;
}

void apply(const GemmConditions& conditions, Query& query) {
  if (conditions.weights) query.gemm.weights = conditions.weights;
  query.gemm.accumulator = conditions.accumulator.value_or(Accumulator::fp32);
  query.timer = conditions.timer;
  query.operands = conditions.operands.value_or(OperandValues::random);
  query.engine = conditions.engine;
}

void require_plain(const Gemm& gemm, std::string_view action) {
  if (gemm.has_quantised_weights() || gemm.accumulator != Accumulator::fp32) {
    throw InputError(fmt::format(
        "gemmcast has no kernels with quantised weights or fp16 sums to {}: time yours in your own "
        "program, and calibrate on the rows",
        action));
  }
}

bool names_a_file(const std::string& word) {
  std::error_code ignored;
  return word == "-" || word.find('/') != std::string::npos ||
         (std::filesystem::exists(word, ignored) && !std::filesystem::is_directory(word, ignored));
}

importers::ForeignFile open_table(const TableSource& source) {
  return importers::ForeignFile(source.text
                                    ? std::make_unique<TextSource>(source.name, *source.text)
                                    : std::make_unique<TextSource>(source.name));
}

importers::ImportOptions import_options(const ReadOptions& options, const PowerWindow& window) {
  importers::ImportOptions importing = importers::import_options_of(options);
  std::tie(importing.from, importing.to, importing.interval_s) =
      std::tie(window.from, window.to, window.interval_s);
  return importing;
}

std::optional<std::string> file_of(const Subject& subject, const Session& session) {
  const auto* word = std::get_if<std::string>(&subject);
  return word != nullptr && session.options().may_read_files && names_a_file(*word)
             ? std::optional(*word)
             : std::nullopt;
}

Gemm shape_of(const Subject& subject) {
  const auto* word = std::get_if<std::string>(&subject);
  return word != nullptr ? parse_shape(*word) : std::get<Gemm>(subject);
}

Query query_for(const Gemm& sizes, const ReadOptions& options) {
  Query query = options.defaults;
  std::tie(query.gemm.m, query.gemm.n, query.gemm.k) = std::tie(sizes.m, sizes.n, sizes.k);
  if (!query.device) throw InputError("--device is missing: 'gemmcast devices' lists them");
  validate(query);
  return query;
}

bool skips_other_operation(const TableReader& table, const ReadOptions& options, bool& was_told) {
  if (table.text(table.column("op")).empty() || !table.text(table.column("m")).empty())
    return false;
  if (!std::exchange(was_told, true))
    options.warn(table.name() + ": rows of other operations than GEMMs are left out");
  return true;
}

std::string duration_text(double seconds) {
  const double whole = std::ceil(seconds);
  if (whole < 60) return fmt::format("{:.0f}s", whole);
  if (whole < 3600)
    return fmt::format("{:.0f}m{:02.0f}s", std::floor(whole / 60), std::fmod(whole, 60));
  return fmt::format("{:.0f}h{:02.0f}m", std::floor(whole / 3600),
                     std::floor(std::fmod(whole, 3600) / 60));
}

}  // namespace app
}  // namespace gemmcast
