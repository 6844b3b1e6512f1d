// `compare` on an imported benchmark: what was measured, beside what the machine should do.

#include <fmt/format.h>

#include <algorithm>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "jobs.hpp"
#include "network/comparison.hpp"
#include "plans.hpp"
#include "support.hpp"

namespace gemmcast::app {
namespace {

std::string_view part_after(std::string_view text, std::string_view mark, std::string_view stop) {
  const std::size_t at = text.find(mark);
  if (at == text.npos) return {};
  text.remove_prefix(at + mark.size());
  return trim(text.substr(0, text.find(stop)));
}

class ResultComparison {
 public:
  ResultComparison(TableReader& table, const CompareRequest& request, Session& session)
      : m_table(table), m_session(session), m_settings(request.settings.cluster), m_jobs(session) {
    if (request.devices.size() > 1) throw InputError("a benchmark's output takes one --device");
    if (!request.devices.empty()) m_given_device = session.device(request.devices.front());
  }

  std::vector<Expectation> run() {
    std::vector<Expectation> all;
    const bool is_collective = m_table.column("op").has_value();
    while (m_table.next()) {
      Expectation& one = all.emplace_back(is_collective ? expect_collective() : expect_benchmark());
      one.benchmark = text(is_collective ? "op" : "benchmark");
      one.description = is_collective ? text("bytes") + " bytes" : text("description");
      one.unit = is_collective ? "ms" : text("unit");
      one.gpus = count("gpus");
      one.measured =
          m_table.number(m_table.column(is_collective ? "runtime_ms" : "value")).value_or(0);
      one.standard_error = m_table.number(m_table.column("stderr"));
    }
    return all;
  }

 private:
  [[nodiscard]] std::string text(std::string_view name) const {
    return std::string(m_table.text(m_table.column(name)));
  }
  [[nodiscard]] std::optional<std::int64_t> count(std::string_view name) const {
    return m_table.count(m_table.column(name));
  }

  [[nodiscard]] std::shared_ptr<const Device> device_or_ask(std::string_view named) const {
    if (m_given_device) return m_given_device;
    // Phoronix puts the memory after the name, and the maker of the board before it.
    std::string_view name = named;
    if (name.ends_with("GB") && !m_session.catalogue().find_known(name))
      name = name.substr(0, name.rfind(' '));
    if (name.find("NVIDIA") != name.npos) name.remove_prefix(name.find("NVIDIA"));
    if (auto known = name.empty() ? nullptr : m_session.catalogue().find_known(name)) return known;
    m_table.fail(named.empty() ? "it does not name its device: pass --device (host, for this CPU)"
                               : "the catalogue has no " + quote(named) + ": pass --device");
  }

  Expectation expect_collective() {
    const auto device = device_or_ask(text("device"));
    const std::int64_t gpus = count("gpus").value_or(0);
    ClusterSettings settings = m_settings;
    if (count("nodes") > 1 && gpus > 1)
      settings.gpus_per_node = std::max<std::int64_t>(1, gpus / *count("nodes"));
    const Cluster cluster = m_jobs.clusters_of(device, settings).front();
    // These pass the buffer along once.
    const bool is_chain = text("op") == "broadcast" || text("op") == "reduce";
    const auto kind = ops::collective::find_kind(is_chain ? "send_recv" : text("op"));
    if (!kind || gpus < 2)
      return {.device = device, .remark = "the collective or the number of GPUs is not known"};
    const double bytes = m_table.number(m_table.column("bytes")).value_or(0);
    return {.device = device,
            .expected = m_jobs.costs().collective_ms({*kind, bytes, gpus}, cluster),
            .remark = "over " + cluster.fabric->name()};
  }

  Expectation expect(const workload::Workload& workload,
                     const std::shared_ptr<const Device>& device, const NetworkSettings& settings) {
    const Contender one = contender_of(
        m_jobs.network_runs(workload, settings, m_jobs.clusters_of(device, m_settings).front())
            .front());
    return {.device = device,
            .expected = one.throughput,
            .interval = one.throughput_interval,
            .remark = std::string(to_string(std::get<NetworkRun>(one.answer).prediction.basis))};
  }

  Expectation expect_benchmark() {
    const std::string name = text("benchmark");
    const std::string description = text("description");
    if (name == "hpl-mxp") return {.remark = "mixed precision, which is not modelled"};
    if (name == "hpl" || (name.starts_with("pts/hpl") && to_lower(text("unit")) == "gflops")) {
      const auto device = device_or_ask(text("device"));
      // A CPU's processes share its cores, and a GPU has one to itself.
      const std::int64_t gpus =
          count("gpus").value_or(device->is_cpu() ? 1 : count("processes").value_or(1));
      return expect({.name = "hpl", .linpack_order = count("n").value_or(0)}, device,
                    {.gpus = {gpus}});
    }
    const auto workload = workload::find_built_in(part_after(description, "Model:", " - "));
    const std::string_view batch = part_after(description, "Batch Size:", " - ");
    if (!name.starts_with("pts/pytorch") || !workload || batch.empty())
      return {.remark = "not a benchmark that is modelled"};
    const bool is_on_cpu = part_after(description, "Device:", " - ") == "CPU";
    if (m_given_device && m_given_device->is_cpu() != is_on_cpu)
      return {.remark = "it ran on another kind of device"};
    const auto device =
        device_or_ask(is_on_cpu ? "" : part_after(text("hardware"), "Graphics:", ","));
    // That test feeds 224x224 images in fp32, whose convolutions use tf32 where there is any. Its
    // batches/sec count samples.
    const Dtype dtype = device->peak_tflops(Dtype::tf32) ? Dtype::tf32 : Dtype::fp32;
    return expect(workload->sequence ? *workload : *workload::find_built_in(workload->name, 224),
                  device, {.dtype = dtype, .batches = {parse_count(batch, "the batch size")}});
  }

  TableReader& m_table;
  const Session& m_session;
  const ClusterSettings& m_settings;
  Jobs m_jobs;
  std::shared_ptr<const Device> m_given_device;
};

}  // namespace

std::optional<std::vector<Expectation>> expectations_of(const std::string& path,
                                                        const CompareRequest& request,
                                                        Session& session) {
  auto source = std::make_unique<TextSource>(path);
  const std::string start(source->peek(1024).substr(0, 1024));
  importers::ForeignFile file(std::move(source));
  if (file.kind() == importers::Kind::servers ||
      (file.kind() == importers::Kind::table && start.find("tpot_ms") < start.find('\n')))
    return serving_expectations(path, request, session);
  const bool is_converted = file.kind() == importers::Kind::table &&
                            (start.starts_with("benchmark,") || start.starts_with("device,op,"));
  if (file.kind() != importers::Kind::benchmarks && file.kind() != importers::Kind::collectives &&
      !is_converted)
    return std::nullopt;
  return ResultComparison(
             *file.as_table({}, session.catalogue(), {.warn = session.options().listener.warn}),
             request, session)
      .run();
}

}  // namespace gemmcast::app
