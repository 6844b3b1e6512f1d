#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "networks.hpp"
#include "ops/registry.hpp"
#include "support.hpp"
#include "unused.hpp"

namespace gemmcast {
namespace {

std::vector<std::shared_ptr<const Device>> devices_to_compare(const CompareRequest& request,
                                                              Session& session) {
  if (request.devices.empty())
    throw InputError("--device is missing: give names between commas, or all");
  std::vector<std::shared_ptr<const Device>> devices;
  for (const std::string& name : request.devices) {
    if (to_lower(name) == "all") {
      std::ranges::copy_if(session.catalogue().devices(), std::back_inserter(devices),
                           [](const auto& device) { return !is_placeholder(*device); });
    } else if (auto device = session.device(name); std::ranges::count(devices, device) == 0) {
      devices.push_back(std::move(device));
    }
    if (devices.size() > 256) throw InputError("up to 256 devices can be compared");
  }
  return devices;
}

/// With the network's flags that are also its columns.
std::shared_ptr<const Operation> operation_of(const CompareRequest& request, const Query& like,
                                              std::int64_t gpus) {
  const NetworkSettings& settings = request.settings;
  Cells cells = request.operation;
  cells["gpus"] = std::to_string(gpus);
  if (settings.split.tensor) cells["tensor"] = std::to_string(*settings.split.tensor);
  if (settings.node_gpus) cells["node_gpus"] = std::to_string(*settings.node_gpus);
  if (!settings.links.empty()) cells["link"] = settings.links.back();
  return ops::operation_reader(cells).read(nullptr, like);
}

/// Each GPU runs a kernel of its own, unless they run a collective together.
void add_kernel_contenders(const CompareRequest& request, Predictor& predictor, Query query,
                           CompareResult& result) {
  const NetworkSettings& settings = request.settings;
  Gemm& gemm = query.gemm;
  if (settings.layout && !std::holds_alternative<Layout>(*settings.layout))
    throw InputError("a GEMM's --layout is tn, nn, nt or tt");
  if (settings.batches.size() > 1) throw InputError("a GEMM or an operation takes one --batch");
  gemm.dtype = settings.dtype.value_or(usual_dtype(*query.device));
  if (settings.layout) gemm.layout = std::get<Layout>(*settings.layout);
  if (!settings.batches.empty()) gemm.batch = settings.batches.front();
  query.regime = request.regime.value_or(query.regime);
  app::apply(request.conditions, query);
  if (settings.weights) gemm.weights = settings.weights;
  for (const std::int64_t count :
       settings.gpus.empty() ? std::vector<std::int64_t>{1} : settings.gpus) {
    query.operation = operation_of(request, query, count);
    const Explanation explanation = predictor.explain(query);
    const Prediction& one = explanation.prediction;
    const Interval ms = one.runtime_interval_ms.value_or(Interval{one.runtime_ms, one.runtime_ms});
    const auto gpus = static_cast<double>(count);
    const double throughput = learn::computes(query) ? gpus * one.tflops : 1e3 / one.runtime_ms;
    result.throughput_unit = learn::computes(query) ? "TFLOP/s" : "calls/s";
    result.contenders.push_back(
        {.answer = Predicted{query, explanation},
         .device = query.device,
         .gpus = count,
         .power_limit_w = query.power_limit_w,
         .throughput = throughput,
         .throughput_interval = {throughput * (one.runtime_ms / ms.high),
                                 throughput * (one.runtime_ms / ms.low)},
         .power_w = one.power_w ? std::optional(gpus * *one.power_w) : std::nullopt,
         .run_ms = one.runtime_ms,
         .fits = learn::family_of(query).footprint_bytes(query) <= query.device->usable_bytes()});
  }
}

Contender contender_of(const NetworkRun& answer) {
  const system::NetworkPrediction& step = answer.prediction;
  const auto& tokens = step.generation;
  const double throughput = tokens                 ? tokens->tokens_per_s
                            : answer.linpack_order ? 1e3 * step.tflops
                                                   : step.samples_per_s;
  return {.answer = answer,
          .device = answer.run.device,
          .gpus = answer.run.gpus,
          .power_limit_w = answer.run.power_limit_w,
          .throughput = throughput,
          .throughput_interval = {throughput * (step.step_ms / step.step_interval_ms.high),
                                  throughput * (step.step_ms / step.step_interval_ms.low)},
          .power_w = tokens ? tokens->power_w : step.power_w,
          .run_ms = tokens ? tokens->first_token_ms +
                                 static_cast<double>(answer.run.new_tokens - 1) * tokens->decode_ms
                           : step.step_ms,
          .fits = step.fits};
}

/// There are no built-in prices.
void add_prices(const CompareRequest& request, Session& session,
                std::vector<Contender>& contenders) {
  constexpr double kHoursInAYear = 8766;
  const auto by_catalogue_name = [&](const Prices& given) {
    Prices prices;
    for (const auto& [name, usd] : given) prices[session.device(name)->name] = usd;
    return prices;
  };
  const Prices rented = by_catalogue_name(request.hourly_usd);
  const Prices bought = by_catalogue_name(request.purchase_usd);
  const double usd_per_kwh = request.usd_per_kwh.value_or(0);
  if (usd_per_kwh < 0) throw InputError("--electricity must not be negative");
  if (!bought.empty() && !request.usd_per_kwh)
    session.options().listener.note("--purchase without --electricity leaves the power unpaid");
  for (const auto& [name, usd] : bought) {
    if (rented.contains(name)) throw InputError(name + " has both a --price and a --purchase");
  }
  for (Contender& one : contenders) {
    const std::string& name = one.device->name;
    const auto gpus = static_cast<double>(one.gpus);
    if (rented.contains(name)) one.usd_per_hour = gpus * rented.at(name);
    if (bought.contains(name) && (usd_per_kwh == 0 || one.power_w)) {
      one.usd_per_hour = gpus * bought.at(name) / (kHoursInAYear * request.years) +
                         usd_per_kwh * one.power_w.value_or(0) / 1000;
    }
    if (!one.usd_per_hour) continue;
    one.usd_per_run = *one.usd_per_hour * one.run_ms / 3.6e6;
    one.throughput_per_usd = one.throughput * 3600 / *one.usd_per_hour;
  }
}

/// Whether the intervals overlap, once scaled so that the throughputs are in this ratio.
bool overlap(const Contender& left, const Contender& right, double ratio) {
  const double scale = ratio * right.throughput / left.throughput;
  return scale * left.throughput_interval.high >= right.throughput_interval.low &&
         right.throughput_interval.high >= scale * left.throughput_interval.low;
}

void judge(CompareResult& result) {
  std::vector<Contender>& all = result.contenders;
  const Contender& best = *std::ranges::max_element(
      all, {}, [](const Contender& one) { return std::pair(one.fits, one.throughput); });
  for (Contender& one : all) {
    if (one.power_w) one.throughput_per_w = one.throughput / *one.power_w;
    one.share_of_best = one.throughput / best.throughput;
    one.is_within_interval_of_best = overlap(one, best, one.share_of_best);
  }
  using enum Verdict::Merit;
  for (const Verdict::Merit merit : {throughput, per_watt, per_dollar}) {
    std::vector<std::pair<double, std::size_t>> able;
    for (std::size_t at = 0; at < all.size(); ++at) {
      const std::optional<double> value = merit == throughput ? all[at].throughput
                                          : merit == per_watt ? all[at].throughput_per_w
                                                              : all[at].throughput_per_usd;
      if (all[at].fits && value) able.emplace_back(-*value, at);
    }
    if (able.size() < 2) continue;
    std::ranges::sort(able);
    const double ratio = able[0].first / able[1].first;
    result.verdicts.push_back({merit, able[0].second, able[1].second, ratio,
                               overlap(all[able[0].second], all[able[1].second], ratio)});
  }
}

}  // namespace

CompareResult Session::compare(const CompareRequest& request) {
  const std::optional<std::string> path = app::file_of(request.subject, *this);
  // A pipe can be read only once, so it is taken as a workload.
  if (std::error_code ignored; path && std::filesystem::is_regular_file(*path, ignored)) {
    if (auto found = app::expectations_of(*path, request, *this)) {
      CompareResult result{.expectations = std::move(*found)};
      app::tell_unused(m_options.listener, request, result);
      return result;
    }
  }
  app::Networks networks(request.settings, *this);
  CompareResult result;
  Gemm gemm;
  const auto* word = std::get_if<std::string>(&request.subject);
  const auto op = request.operation.find("op");
  const bool has_subject =
      word == nullptr ? std::get<Gemm>(request.subject) != gemm : !word->empty();
  if (op != request.operation.end() && !op->second.empty() && to_lower(op->second) != "gemm") {
    if (has_subject) throw InputError("give either a shape or a network, or --op");
  } else if (word != nullptr && !has_subject) {
    throw InputError("give a shape, a network, a benchmark's output, or --op");
  } else if (word == nullptr ||
             (!path && std::isdigit(static_cast<unsigned char>((*word)[0])) != 0)) {
    validate(gemm = app::shape_of(request.subject));
  } else {
    networks.warn_of_uncosted(result.workload.emplace(networks.load(*word)));
    const bool generates =
        result.workload->generates && request.settings.mode == system::Mode::infer;
    result.throughput_unit = generates                        ? "tokens/s"
                             : result.workload->linpack_order ? "GFLOP/s"
                                                              : "samples/s";
  }
  std::vector<std::string> refusals;
  const auto devices = devices_to_compare(request, *this);
  const NetworkSettings& settings = request.settings;
  const std::size_t most_runs = m_options.may_read_files ? 50'000 : 2048;
  const auto count = [](const auto& values) { return std::max<std::size_t>(1, values.size()); };
  if (devices.size() * count(settings.power_limits) * count(settings.batches) *
          count(settings.gpus) >
      most_runs)
    throw InputError(fmt::format(
        "the devices, --power-limit, --batch and --gpus may give up to {} runs", most_runs));
  for (const auto& on : devices) {
    for (const std::optional<double>& limit_w :
         app::power_limits_w(request.settings.power_limits, *on)) {
      try {
        app::check_power_limit(*on, limit_w, m_options.listener);
        if (!result.workload) {
          add_kernel_contenders(request, networks.predictor,
                                {.gemm = gemm, .device = on, .power_limit_w = limit_w}, result);
          continue;
        }
        for (const system::Run& run : networks.runs(*result.workload, on, limit_w))
          result.contenders.push_back(contender_of(networks.predict(*result.workload, run)));
      } catch (const InputError& error) {
        if (refusals.empty() || refusals.back() != error.what())
          refusals.emplace_back(error.what());
      }
    }
  }
  if (result.contenders.empty()) throw InputError(refusals.at(0));
  add_prices(request, *this, result.contenders);
  for (const std::string& refusal : refusals) m_options.listener.warn("left out: " + refusal);
  judge(result);
  app::tell_unused(m_options.listener, request, result);
  return result;
}

}  // namespace gemmcast
