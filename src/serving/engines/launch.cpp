// What goes with any engine's command: nodes, the power limit, and notes.

#include <numeric>

#include "start.hpp"

namespace gemmcast::engines {
namespace {

/// The fewest that take equal shares of the GPUs.
std::int64_t nodes_of(const Serving& serving) {
  std::int64_t host_gpus = serving.cluster.fabric->gpus_per_host();
  while (serving.layout.gpus % host_gpus != 0) --host_gpus;
  return serving.layout.gpus / host_gpus;
}

/// The line sets the clock too, where one is locked.
void add_power_limit(const Serving& serving, std::int64_t nodes, Launch& launch) {
  const Device& device = serving.device();
  const std::optional<double> limit_w = serving.cluster.power_limit_w,
                              clock_mhz = serving.cluster.clock_mhz;
  std::vector<std::int64_t> gpus(static_cast<std::size_t>(serving.layout.gpus / nodes));
  std::iota(gpus.begin(), gpus.end(), 0);
  const Maker maker = maker_of(device);
  std::vector<std::string> commands;
  if (const auto warning = power_limit_warning(device, limit_w)) {
    launch.notes.push_back(fmt::format("No line sets the power limit: {}.", *warning));
  } else if (limit_w && maker == Maker::nvidia) {
    commands.push_back(
        fmt::format("nvidia-smi -i {} --power-limit={:.0f}", fmt::join(gpus, ","), *limit_w));
  } else if (limit_w && maker == Maker::amd) {
    commands.push_back(
        fmt::format("amd-smi set --gpu {} --power-cap {:.0f}", fmt::join(gpus, " "), *limit_w));
  } else if (limit_w) {
    launch.notes.emplace_back("No line sets the power limit on this maker's boards.");
  }
  if (clock_mhz && maker == Maker::nvidia) {
    commands.push_back(fmt::format("nvidia-smi -i {0} --lock-gpu-clocks={1:.0f},{1:.0f}",
                                   fmt::join(gpus, ","), *clock_mhz));
  } else if (clock_mhz) {
    launch.notes.emplace_back("No line locks the clock on this maker's boards.");
  }
  if (commands.empty()) return;
  launch.power_limit = fmt::format("{}", fmt::join(commands, " && "));
  launch.notes.push_back(
      fmt::format("Set the {} as root on each node, with the numbers of the GPUs that the replica "
                  "uses. It outlasts the server.",
                  limit_w ? "power limit" : "clock"));
}

void add_general_notes(const Engine& engine, const Replica& replica, std::int64_t nodes,
                       Launch& launch) {
  const Serving& s = replica.serving;
  std::vector<std::string>& notes = launch.notes;
  if (!launch.other_nodes.empty()) {
    notes.push_back(fmt::format(
        "HEAD_ADDR is the first node's address. {}",
        nodes == 2 ? "The second node runs the other command."
                   : fmt::format("Nodes 1 to {} run the other command, each with its own rank.",
                                 nodes - 1)));
  }
  if (s.replicas > 1)
    notes.push_back(
        fmt::format("It starts one of {} replicas, which need a load balancer.", s.replicas));
  if (replica.workload.checkpoint.has_own_code)
    notes.emplace_back(
        "The config names code of its own. If the engine asks to run it, read it before you add "
        "the flag that trusts it.");
  if (balances_experts(s))
    notes.emplace_back(
        "The plan takes the experts' load to be balanced. Turn on the engine's balancer (EPLB), "
        "which not every model has.");
  if (s.batching != Batching::continuous)
    notes.emplace_back(
        "A server batches continuously: send it the requests as the plan's batching does.");
  if (const auto width = replica.footprint.block_fp8_expert_width(); width && *width % 128 != 0) {
    notes.push_back(fmt::format(
        "Each GPU's part of an expert is {} wide, which is no multiple of FP8's blocks of 128. "
        "Engines of 2025 fail to "
        "load that, and later ones take slower kernels. --expert {} keeps the experts whole.",
        *width, s.layout.tensor * s.layout.attention_data));
    launch.warnings.push_back(notes.back());
  }
  const std::string checked =
      fmt::format("{} {}", engine.title(), engine.version_text(engine.checked_version()));
  notes.push_back(
      replica.version == engine.checked_version()
          ? fmt::format("Such commands were checked against {}'s {}.", checked, engine.check())
          : fmt::format("Only commands for {} were checked, and not those for {}.", checked,
                        fmt::join(replica.version, ".")));
}

}  // namespace

void note_checkpoint(const Replica& replica, Launch& launch) {
  if (const std::optional<Weights> format = replica.workload.checkpoint.converted_to)
    launch.notes.push_back(fmt::format("$MODEL must be a checkpoint in {}.", to_string(*format)));
}

void note_cache_type(const Replica& replica, Launch& launch) {
  const Dtype planned = replica.footprint.kv_dtype();
  const Dtype usual = replica.workload.checkpoint.kv_dtype.value_or(Dtype::bf16);
  if (planned != usual && (element_bytes(planned) != 2 || element_bytes(usual) != 2)) {
    launch.notes.push_back(fmt::format(
        "No flag that was checked gives the plan's {} cache, so the command has one in {}.",
        to_string(planned), to_string(usual)));
  }
}

void note_ngram_drafts(Launch& launch) {
  launch.notes.emplace_back(
      "The model has no MTP layers, so the command drafts from n-grams. The plan's acceptance rate "
      "may need a draft model.");
}

Launch launch_of(const workload::Workload& workload, const ServingOption& option) {
  const Serving& s = option.serving;
  const Start& start = option.prediction.start;
  const Footprint footprint(workload, s);
  auto [engine, replica] = replica_of(workload, s, footprint);
  replica.limits = {whole(real(start.max_batch) / real(s.layout.attention_data)),
                    start.chunk_tokens};
  replica.memory_fraction = start.memory_fraction;
  replica.cache_tokens = start.cache_tokens;
  const std::string refusal = engine.refusal(replica);
  const std::string obstacle =
      !start.failure.empty() ? "it would not start, for " + start.failure
      : s.is_disaggregated
          ? "the two pools' commands depend on the KV connector and the router that you choose"
          : refusal;
  const std::int64_t nodes = nodes_of(s);
  // A config that states no limit may come from a checkpoint that has one.
  const bool knows_length = s.max_length || workload.checkpoint.max_length;
  Launch launch =
      obstacle.empty()
          ? engine.launch(replica, knows_length ? std::optional(start.max_length) : std::nullopt,
                          nodes)
          : Launch{.notes = {fmt::format("No command is given, as {}.", obstacle)}};
  if (!launch.command.empty()) {
    if (!knows_length && &engine != &llama_cpp()) {
      launch.notes.push_back(
          fmt::format("The config states no longest request, so the engine takes the checkpoint's "
                      "own. The cache holds up to {} tokens of one.",
                      start.max_length));
    }
    if (!start.rejection.empty())
      launch.notes.push_back(
          fmt::format("The server rejects the plan's requests, for {}.", start.rejection));
    add_general_notes(engine, replica, nodes, launch);
  }
  add_power_limit(s, nodes, launch);
  return launch;
}

}  // namespace gemmcast::engines
