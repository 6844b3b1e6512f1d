#include <algorithm>
#include <filesystem>
#include <map>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "gemmcast/system/fitting.hpp"

namespace gemmcast::system {
namespace {

using Figure = Observation::Figure;

class ObservationTable {
 public:
  ObservationTable(const std::string& path, Predictor& predictor, const Catalogue& catalogue,
                   std::shared_ptr<const Device> usual_device)
      : m_table(path, {"network"}),
        m_folder(std::filesystem::path(path).parent_path()),
        m_predictor(predictor),
        m_catalogue(catalogue),
        m_usual_device(std::move(usual_device)) {}

  std::vector<Observation> read() && {
    while (m_table.next()) {
      try {
        read_row();
      } catch (const InputError& error) {
        m_table.fail(error.what());
      }
    }
    // A run on several GPUs is held against the median of its like on one.
    for (auto& [key, observation] : m_scaled) {
      std::vector<double>& rates = m_alone[key];
      if (rates.empty()) continue;
      std::ranges::sort(rates);
      observation.measured /= (rates[rates.size() / 2] + rates[(rates.size() - 1) / 2]) / 2;
      m_observations.push_back(std::move(observation));
    }
    return std::move(m_observations);
  }

 private:
  [[nodiscard]] std::string text(std::string_view name) const {
    return std::string(m_table.text(m_table.column(name)));
  }
  [[nodiscard]] std::optional<std::int64_t> count(std::string_view name) const {
    return m_table.count(m_table.column(name));
  }

  /// From `notes`, which holds `key=value;...`.
  [[nodiscard]] std::string note(const std::string& key) const {
    const std::string notes = text("notes");
    for (const std::string_view pair : split(notes, ';')) {
      if (trim(pair).starts_with(key + "=")) return std::string(trim(pair).substr(key.size() + 1));
    }
    return "";
  }

  workload::Workload workload_of_row() {
    if (auto built_in = workload::find_built_in(text("network"), count("image_size")))
      return std::move(*built_in);
    const std::string path = m_folder / text("network");
    return workload::parse_workload(printable(path), read_text_file(path));
  }

  [[nodiscard]] Run run_of_row() const {
    Run run{
        .device = text("device").empty() ? m_usual_device : m_catalogue.find(text("device")).device,
        .mode = text("mode") == "train" ? Mode::train : Mode::infer};
    if (!run.device) throw InputError("device is empty: fill it in, or pass --device");
    const bool is_quantised = text("dtype").starts_with("q4");
    run.dtype = text("dtype").empty() || is_quantised ? usual_dtype(*run.device)
                                                      : parse_dtype(text("dtype"));
    if (is_quantised) run.weight_bits = 4;
    run.batch = count("batch_per_gpu").value_or(count("batch").value_or(1));
    run.sequence = count("seq_len");
    const bool is_server =
        text("framework").starts_with("vllm") || text("framework").starts_with("llama.cpp");
    if (text("stack") == "compiled" || is_server ||
        (!note("compiler").empty() && note("compiler") != "none"))
      run.stack = Stack::compiled;
    run.is_channels_last = note("layout") == "nhwc";
    if (note("optimizer") == "excluded") run.optimizer = Optimizer::none;
    run.gpus = count("gpus").value_or(1);
    if (note("parallel") == "tp") run.tensor = run.gpus;
    if (note("parallel") == "pp" || note("parallel") == "layer-split") {
      run.pipeline = run.gpus;
      run.microbatches = 1;
    }
    if (run.gpus > 1)
      run.topology = std::make_shared<const Topology>(text("link").empty() ? "auto" : text("link"),
                                                      *run.device);
    return run;
  }

  void read_row() {
    const workload::Workload workload = workload_of_row();
    Run run = run_of_row();
    const std::optional<double> rate = m_table.positive(m_table.column("samples_per_s"));
    const std::optional<double> step_ms = m_table.positive(m_table.column("runtime_ms"));
    const std::string phase = note("phase");
    if (phase.empty() ? !rate && !step_ms : !rate)
      throw InputError("it gives neither latency_ms nor samples_per_s");
    if (phase == "decode") run.new_tokens = std::exchange(run.sequence, 1).value_or(run.new_tokens);
    if (!note("avg_output_len").empty())
      run.new_tokens = parse_count(note("avg_output_len"), "avg_output_len");
    const NetworkPlan plan(m_predictor, workload, run);
    if (!phase.empty() && (!workload.generates || run.mode == Mode::train))
      throw InputError("only a language model's inference has phases");

    // PyTorch and vLLM are what `eager` and `compiled` stand for. The rest fill in what those rows
    // do not show.
    const std::string framework = text("framework");
    // A count of parameters says which variant of an image network ran.
    const bool is_modern = framework.empty() || framework == "vllm" || framework == "pytorch-hf" ||
                           (framework.starts_with("pytorch") && !note("mparams").empty());
    const auto observe = [&](Figure figure, double measured) {
      return Observation{figure,         measured,     plan, {}, is_modern ? 1 : 0.02,
                         text("source"), workload.name};
    };
    const double samples = static_cast<double>(run.batch) * static_cast<double>(run.replicas());
    if (phase == "serving") {
      m_observations.push_back(observe(Figure::tokens_per_s, *rate));
      if (!note("joules_per_token").empty())
        m_observations.push_back(
            observe(Figure::joules_per_token,
                    parse_positive(note("joules_per_token"), "joules_per_token")));
    } else if (phase == "decode") {
      m_observations.push_back(observe(Figure::decode_ms, 1e3 * samples / *rate));
    } else if (phase == "prefill") {
      m_observations.push_back(
          observe(Figure::first_token_ms,
                  1e3 * samples * static_cast<double>(plan.run().sequence.value()) / *rate));
    } else {
      const double time_ms = step_ms ? *step_ms : 1e3 * samples / *rate;
      const std::string key = text("source") + text("device") + framework + text("network") +
                              text("dtype") + text("mode") + std::to_string(run.batch);
      const bool is_data_parallel = run.replicas() > 1 && run.mode == Mode::train;
      m_observations.push_back(observe(Figure::step_ms, time_ms));
      // Its speed-up teaches the server's constants, so its time need not.
      if (run.replicas() > 1) m_observations.back().weight = 0;
      if (run.gpus == 1) m_alone[key].push_back(rate.value_or(1e3 * samples / time_ms));
      if (!is_data_parallel) return;
      Observation scaled = observe(Figure::speed_up, rate.value_or(1e3 * samples / time_ms));
      run.gpus = run.tensor * run.pipeline;
      scaled.alone.emplace(m_predictor, workload, run);
      scaled.weight = 1;
      m_scaled.emplace_back(key, std::move(scaled));
    }
  }

  TableReader m_table;
  std::filesystem::path m_folder;
  Predictor& m_predictor;
  const Catalogue& m_catalogue;
  std::shared_ptr<const Device> m_usual_device;
  std::vector<Observation> m_observations;
  std::map<std::string, std::vector<double>> m_alone;
  std::vector<std::pair<std::string, Observation>> m_scaled;
};

}  // namespace

double Observation::predicted(const Software& software) const {
  const NetworkPrediction prediction = plan.predict(software);
  switch (figure) {
    case Figure::step_ms: return prediction.step_ms;
    case Figure::first_token_ms: return prediction.generation->first_token_ms;
    case Figure::decode_ms: return prediction.generation->decode_ms;
    case Figure::tokens_per_s: return prediction.generation->tokens_per_s;
    case Figure::joules_per_token:
      return prediction.generation->joules_per_token.value_or(measured);
    case Figure::speed_up: return prediction.samples_per_s / alone->predict(software).samples_per_s;
  }
  return 0;
}

std::vector<Observation> read_observations(const std::string& path, Predictor& predictor,
                                           const Catalogue& catalogue,
                                           const std::shared_ptr<const Device>& usual_device) {
  return ObservationTable(path, predictor, catalogue, usual_device).read();
}

}  // namespace gemmcast::system
