#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "commands.hpp"
#include "gemmcast/backends/local.hpp"
#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"
#include "gemmcast/data/device_file.hpp"
#include "gemmcast/measure/self_check.hpp"
#include "gemmcast/measure/soak.hpp"
#include "measure_output.hpp"
#include "measure_plan.hpp"
#include "progress_bar.hpp"
#include "setup.hpp"

namespace gemmcast::cli {
namespace {

using namespace measure;

/// The file is whole at every moment, so there is nothing to finish first.
void stop_at_once(int signal) {
  constexpr std::string_view kMessage = "\ngemmcast: stopped; the same command goes on from here\n";
  [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

class MeasureCommand {
 public:
  explicit MeasureCommand(const Arguments& arguments)
      : m_arguments(arguments),
        m_format(
            static_cast<Format>(choice_of(arguments.format, "--format", {"table", "csv", "json"}))),
        m_request(arguments),
        m_path(arguments.output == "-"
                   ? ""
                   : shard_path(arguments.output.value_or(""), m_request.shard)) {
    if (!arguments.device) throw InputError("--device is missing: use host or cuda:N");
    if (arguments.output == "") throw InputError("-o needs the name of a file");
    if (arguments.output == "-" && !arguments.format) m_format = Format::csv;
    for (const std::string& path : arguments.device_files)
      importers::add_any_device_file(m_catalogue, path, {.warn = warn});
    // A script is written on a login node, which may have no GPU.
    if (arguments.sbatch && needs_gpu()) return;
    m_backend = open_backend(*arguments.device);
    if (!m_request.soak_s && !arguments.sbatch) learn_devices_of_earlier_runs();
    m_device = probe_local_device(m_catalogue, *arguments.device);
    m_protocol.emplace(*m_backend, m_clock, m_request.protocol_options);
  }

  void run() {
    if (m_arguments.sbatch) return print_sbatch_script();
    if (m_arguments.self_check) return check_all();
    const std::vector<Point> plan = m_request.plan(*m_protocol, m_catalogue, m_device);
    if (m_request.soak_s) return soak(plan);
    if (!m_arguments.dry_run) return sweep(plan);
    const AppendLog log(m_path, measurement_format(), AppendLog::Access::read_only);
    print_forecast(m_format, plan, forecast(*m_protocol, plan, log, sweep_options()));
  }

 private:
  [[nodiscard]] bool needs_gpu() const {
    return to_lower(trim(*m_arguments.device)).starts_with("cuda");
  }

  /// The plan depends on the device's figures, so a run that goes on must take the same ones.
  void learn_devices_of_earlier_runs() {
    const LogFormat& format = measurement_format();
    const AppendLog log(m_path, format, AppendLog::Access::read_only);
    for (const auto& [key, cells] : log.rows()) {
      const std::string& spec = cells[format.index_of("device_spec")];
      if (!spec.empty())
        std::ignore = m_catalogue.find_or_describe(parse_device_spec(cells.front(), spec));
    }
  }

  [[nodiscard]] SweepOptions sweep_options() const {
    return {m_request.budget_s, m_request.preset == SweepPreset::calibration,
            m_catalogue.is_built_in(*m_device) ? "" : device_spec(m_device->fields)};
  }

  void say_what_is_missing(const std::vector<Point>& plan) {
    for (const std::string& caution : m_backend->cautions()) warn(caution);
    const auto any = [&](const auto& holds) {
      return std::any_of(plan.begin(), plan.end(), holds);
    };
    if (m_arguments.tile &&
        !any([](const Point& point) { return point.query.kernel.has_tile(); }) && !plan.empty())
      warn("--tile has no effect: a vendor library chooses its own");
    if (const std::string absence = m_backend->meter().absence(); !absence.empty()) {
      note("power and energy stay empty: " + absence);
    } else if (!any([](const Point& point) { return point.query.regime == Regime::sustained; })) {
      note("power and energy stay empty: they are metered in --regime sustained");
    }
  }

  void sweep(const std::vector<Point>& plan) {
    AppendLog log(m_path, measurement_format(), AppendLog::Access::append, m_request.shard);
    if (!m_path.empty() && std::signal(SIGINT, stop_at_once) == SIG_IGN)
      std::signal(SIGINT, SIG_IGN);
    say_what_is_missing(plan);
    constexpr std::size_t kMostWarnings = 20;
    std::size_t warnings = 0;
    ProgressBar bar;
    SweepOptions options = sweep_options();
    options.progress = [&](std::size_t done, std::size_t total, double left_s) {
      bar.show(total == 0 ? 1 : static_cast<double>(done) / static_cast<double>(total),
               fmt::format("{}/{} points", done, total), left_s);
    };
    options.problem = [&](const Point& point, const std::string& reason) {
      bar.clear();
      if (++warnings <= kMostWarnings) warn(fmt::format("{}: {}", describe(point), reason));
      if (warnings == kMostWarnings + 1)
        warn("and more like these; --dry-run gives every reason to skip");
    };
    const double start_s = m_clock.now_s();
    const SweepSummary summary = run_sweep(*m_protocol, plan, log, options);
    bar.clear();
    // A long table would only push the summary off the screen.
    constexpr std::size_t kMostTableRows = 64;
    if (m_path.empty() || m_format != Format::table || plan.size() <= kMostTableRows)
      print_results(m_format, plan, log);
    std::fflush(stdout);
    print_summary(summary, m_path, m_clock.now_s() - start_s);
    if (summary.wrong > 0) throw OperationError("a kernel gave a wrong result, and was not timed");
    const bool is_empty_shard = plan.empty() && m_request.preset != SweepPreset::calibration;
    if (summary.measured + summary.already_done + summary.unsupported == 0 && !is_empty_shard)
      throw OperationError("no point fits in the memory and the budget");
  }

  void soak(const std::vector<Point>& plan) {
    if (plan.size() != 1)
      throw InputError(
          fmt::format("--soak loops one kernel on one shape, and these are {}", plan.size()));
    const double duration_s = *m_request.soak_s;
    if (m_arguments.dry_run) return print_forecast(m_format, plan, {{duration_s}});
    AppendLog log(m_path, soak_format(), AppendLog::Access::append);
    say_what_is_missing(plan);
    note(fmt::format("looping {} for {}", describe(plan.front()), duration_text(duration_s)));
    Table table{"soak", soak_format().columns, {}};
    ProgressBar bar;
    const SoakVerdict verdict =
        run_soak(*m_protocol, plan.front(), duration_s, log, [&](const Row& row, double elapsed_s) {
          table.rows.push_back(row);
          const double tflops = std::get<double>(row[soak_format().index_of("tflops")]);
          bar.show(elapsed_s / duration_s, short_number(tflops) + " TFLOP/s",
                   duration_s - elapsed_s);
        });
    bar.clear();
    if (m_format != Format::table) {
      write_table(stdout, m_format, table);
      return note(verdict.sentence);
    }
    // The other columns are the same in every row.
    const auto end = static_cast<std::ptrdiff_t>(soak_format().index_of("device"));
    table.columns = {table.columns.begin() + 1, table.columns.begin() + end};
    for (Row& row : table.rows) row = Row(row.begin() + 1, row.begin() + end);
    write_table(stdout, m_format, table);
    fmt::print("\n{}\n", verdict.sentence);
  }

  void check_all() {
    note(fmt::format("checking {}", m_device->name));
    TableWriter writer(stdout, m_format,
                       {"subject", "status", "cases_passed", "cases_unsupported", "detail"});
    std::size_t faults = 0;
    self_check(*m_backend, m_clock, m_device, [&](const CheckResult& result) {
      writer.write({result.subject, result.status, cell_of(result.cases_passed),
                    cell_of(result.cases_unsupported), cell_of(result.detail)});
      faults += result.is_fault() ? 1 : 0;
    });
    writer.finish();
    for (const std::string& caution : m_backend->cautions()) warn(caution);
    if (faults > 0) throw OperationError(fmt::format("{} of the checks failed", faults));
    note("no check failed");
  }

  void print_sbatch_script() {
    ArrayJob job{
        .command = {std::filesystem::read_symlink("/proc/self/exe")},
        .folder = std::filesystem::current_path(),
        .output = *m_arguments.output,
        .tasks =
            parse_shard("0/" + std::to_string(parse_count(*m_arguments.sbatch, "--sbatch"))).count,
        .task_s = m_request.budget_s.value_or(3600),
        .needs_gpu = needs_gpu()};
    if (m_protocol) {
      double total_s = 0;
      for (const Point& point : m_request.plan(*m_protocol, m_catalogue, m_device))
        total_s += m_protocol->expected_s(point);
      job.task_s = m_request.budget_s.value_or(total_s / static_cast<double>(job.tasks));
    }
    for (const std::int64_t threads : m_request.axes.threads)
      job.cpus_per_task = std::max(job.cpus_per_task, static_cast<int>(threads));
    const std::vector<std::string>& words = m_arguments.words;
    for (std::size_t at = 0; at < words.size(); ++at) {
      const std::string& word = words[at];
      if (word == "-o" || word == "--output" || word == "--sbatch" || word == "--device") {
        ++at;
      } else if (!word.starts_with("-o") && !word.starts_with("--output=") &&
                 !word.starts_with("--sbatch=") && !word.starts_with("--device=")) {
        job.command.push_back(word);
      }
    }
    // A task sees only the GPU that it was allotted.
    job.command.insert(job.command.end(), {"--device", job.needs_gpu ? "cuda:0" : "host"});
    fmt::print("{}", sbatch_script(job));
  }

  const Arguments& m_arguments;
  Format m_format;
  SweepRequest m_request;
  std::string m_path;
  Catalogue m_catalogue;
  SteadyClock m_clock;
  std::unique_ptr<Backend> m_backend;
  std::shared_ptr<const Device> m_device;
  std::optional<Protocol> m_protocol;
};

}  // namespace

void run_measure(const Arguments& arguments) {
  if (arguments.device || !arguments.self_check) return MeasureCommand(arguments).run();
  Arguments with_device = arguments;
  with_device.device = "cuda:0";
  try {
    open_backend(*with_device.device);
  } catch (const OperationError& error) {
    note(error.what());
    with_device.device = "host";
  }
  MeasureCommand(with_device).run();
}

}  // namespace gemmcast::cli
