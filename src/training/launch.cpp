// A plan as its framework's settings: Transformers 5.19 with PEFT 0.22, TorchTitan 0.4 and Megatron
// 0.21.

#include <fmt/format.h>

#include <algorithm>

#include "program/command.hpp"
#include "program/framework.hpp"
#include "program/placement.hpp"
#include "training.hpp"

namespace gemmcast {
namespace {

/// The members of a JSON object, whose values are JSON already.
class Members {
 public:
  Members& add(std::string_view key, const auto& value) {
    m_members.push_back(fmt::format(R"("{}": {})", key, value));
    return *this;
  }
  Members& add_text(std::string_view key, std::string_view text) {
    return add(key, fmt::format(R"("{}")", text));
  }
  [[nodiscard]] std::string json() const {
    return fmt::format("{{{}}}", fmt::join(m_members, ", "));
  }

 private:
  std::vector<std::string> m_members;
};

std::int64_t accumulation_of(const Training& t) {
  return t.global_batch / (t.micro_batch * t.layout.replicas());
}

std::int64_t nodes_of(const Training& t) {
  return whole(real(t.layout.gpus) / real(t.cluster.fabric->gpus_per_host()));
}

std::string lora_config(const workload::Workload& workload, const Training& t,
                        TrainingLaunch& launch) {
  constexpr std::array kModules{R"("all-linear")", R"(["q_proj", "k_proj", "v_proj", "o_proj"])",
                                R"(["q_proj", "k_proj", "v_proj"])", R"(["q_proj", "v_proj"])",
                                R"(["gate_proj", "up_proj", "down_proj"])"};
  if (t.lora_targets != LoraTargets::all)
    launch.notes.emplace_back("The modules' names are Llama's, which most models share.");
  if (has_experts(workload))
    launch.notes.emplace_back(
        "Where Transformers keeps a layer's experts in one tensor, bitsandbytes leaves them in 16 "
        "bits and PEFT needs "
        "target_parameters. The plan takes them to be linear layers.");
  return Members()
      .add("r", t.lora_rank.value())
      .add("target_modules", kModules.at(static_cast<std::size_t>(t.lora_targets)))
      .add_text("task_type", "CAUSAL_LM")
      .json();
}

void add_sharding(const Training& t, Members& arguments, TrainingLaunch& launch) {
  const Sharding sharding = t.layout.sharding;
  if (t.offload == Offload::optimizer ||
      (t.offload == Offload::none &&
       (sharding == Sharding::optimizer || sharding == Sharding::gradients))) {
    Members zero;
    zero.add("stage",
             std::max(static_cast<int>(sharding), t.offload == Offload::optimizer ? 2 : 1));
    if (t.offload == Offload::optimizer) zero.add("offload_optimizer", R"({"device": "cpu"})");
    arguments.add("deepspeed", Members()
                                   .add("zero_optimization", zero.json())
                                   .add("bf16", R"({"enabled": true})")
                                   .add_text("train_micro_batch_size_per_gpu", "auto")
                                   .add_text("gradient_accumulation_steps", "auto")
                                   .json());
    launch.notes.emplace_back("It needs DeepSpeed, whose settings no test checks.");
  } else if (sharding == Sharding::full || t.offload == Offload::weights) {
    arguments.add("fsdp", true)
        .add("fsdp_config", Members()
                                .add("reshard_after_forward", true)
                                .add("cpu_offload", t.offload == Offload::weights)
                                .json());
  }
}

TrainingLaunch transformers_launch(const workload::Workload& workload, const Training& t) {
  if (t.layout.replica_gpus() * t.layout.expert > 1 || t.recompute == Recompute::selective ||
      element_bytes(t.dtype) < 2)
    return {.notes = {"No settings are given: those for Transformers have only data parallelism, "
                      "full recomputation and 16 bits or more."}};
  // By Optimizer.
  constexpr std::array kOptimizers{"", "sgd", "adamw_torch", "adamw_bnb_8bit", "adafactor", ""};
  TrainingLaunch launch;
  const Optimizer optimizer = optimizer_of(workload, t);
  const bool is_mixed = t.optimizer_dtype == Dtype::fp32 && element_bytes(t.dtype) == 2;
  const char* narrow = t.dtype == Dtype::fp16   ? "float16"
                       : t.dtype == Dtype::bf16 ? "bfloat16"
                                                : "float32";
  Members model, arguments, all;
  model.add_text("dtype", is_mixed && !t.lora_rank ? "float32" : narrow)
      .add_text("attn_implementation", "sdpa");
  arguments.add("per_device_train_batch_size", t.micro_batch)
      .add("gradient_accumulation_steps", accumulation_of(t))
      .add(t.dtype == Dtype::fp16 ? "fp16" : "bf16", is_mixed)
      .add("gradient_checkpointing", t.recompute == Recompute::full);
  if (optimizer == Optimizer::muon) {
    launch.notes.emplace_back(
        "Give the Trainer torch.optim.Muon for the layers' matrices, and AdamW for the rest.");
  } else {
    arguments.add_text("optim", kOptimizers.at(static_cast<std::size_t>(optimizer)));
  }
  if (optimizer == Optimizer::sgd) arguments.add_text("optim_args", "momentum=0.9");
  if (fuses_loss(workload, t)) arguments.add("use_liger_kernel", true);
  add_sharding(t, arguments, launch);
  all.add("from_pretrained", model.json()).add("TrainingArguments", arguments.json());
  if (t.lora_rank) {
    all.add("LoraConfig", lora_config(workload, t, launch))
        .add("get_peft_model", Members().add("autocast_adapter_dtype", is_mixed).json());
    if (workload.checkpoint.converted_to == Weights::int8)
      all.add("BitsAndBytesConfig", R"({"load_in_8bit": true})");
    if (workload.checkpoint.converted_to == Weights::int4)
      all.add("BitsAndBytesConfig", Members()
                                        .add("load_in_4bit", true)
                                        .add_text("bnb_4bit_quant_type", "nf4")
                                        .add("bnb_4bit_use_double_quant", true)
                                        .add_text("bnb_4bit_compute_dtype", narrow)
                                        .add_text("bnb_4bit_quant_storage", narrow)
                                        .json());
  }
  launch.settings = all.json();
  launch.notes.push_back(
      fmt::format("Each member of the settings holds the keywords of that call. Pack or cut the "
                  "sequences to {} tokens.",
                  t.sequence));
  Command command("accelerate launch");
  command.add("--num_processes", t.layout.gpus);
  if (nodes_of(t) > 1)
    command.add("--num_machines", nodes_of(t))
        .add(
            R"(--machine_rank "$NODE_RANK" --main_process_ip "$HEAD_ADDR" --main_process_port 29500)");
  launch.command = command.add(R"("$SCRIPT")").text();
  return launch;
}

/// What neither of the other two has a setting for.
void note_unset(const workload::Workload& workload, const Training& t, TrainingLaunch& launch) {
  for (const auto& [is_asked, what] : {std::pair{t.lora_rank.has_value(), "adapters"},
                                       {optimizer_of(workload, t) != Optimizer::adam, "optimizer"},
                                       {t.fuses_loss == true, "fused loss"}}) {
    if (is_asked) launch.notes.push_back(fmt::format("They do not set the plan's {}.", what));
  }
}

TrainingLaunch torchtitan_launch(const workload::Workload& workload, const Training& t) {
  const ParallelLayout& layout = t.layout;
  const bool is_sharded = layout.sharding != Sharding::none;
  std::vector<std::string> lines;
  const auto set = [&](std::string_view name, const auto& value) {
    lines.push_back(fmt::format("config.{} = {}", name, value));
  };
  set("training.max_context_length", t.sequence);
  set("training.num_tokens_per_microbatch_per_dp_rank", t.micro_batch * t.sequence);
  set("training.num_tokens_per_train_step", t.global_batch * t.sequence);
  set("training.dtype", t.optimizer_dtype == Dtype::fp32 ? R"("float32")" : R"("bfloat16")");
  if (t.offload != Offload::none) set("training.enable_cpu_offload", "True");
  set("parallelism.data_parallel_shard_degree", is_sharded ? layout.replicas() : 1);
  set("parallelism.data_parallel_replicate_degree", is_sharded ? 1 : layout.replicas());
  if (is_sharded && layout.sharding != Sharding::full)
    set("parallelism.fsdp_reshard_after_forward", R"("never")");
  for (const auto& [name, degree] : {std::pair{"tensor", layout.tensor},
                                     {"pipeline", layout.pipeline},
                                     {"context", layout.context},
                                     {"expert", layout.expert}})
    set(fmt::format("parallelism.{}_parallel_degree", name), degree);
  if (!layout.is_sequence_parallel) set("parallelism.enable_sequence_parallel", "False");
  if (layout.pipeline > 1) {
    set("parallelism.num_pp_microbatches", accumulation_of(t));
    set("parallelism.pipeline_parallel_schedule",
        layout.virtual_stages > 1 ? R"("Interleaved1F1B")" : R"("1F1B")");
    if (layout.virtual_stages > 1)
      set("parallelism.pipeline_parallel_layers_per_stage",
          whole(real(workload.layers + 2) / real(layout.pipeline * layout.virtual_stages)));
  }
  set("activation_remat", t.recompute == Recompute::full        ? "FullActivationRematConfig()"
                          : t.recompute == Recompute::selective ? "DefaultActivationRematConfig()"
                                                                : "None");
  TrainingLaunch launch{fmt::format(R"(NGPU={} MODULE="$RECIPES" CONFIG="$RECIPE" ./run_train.sh)",
                                    layout.gpus / nodes_of(t)),
                        fmt::format("{}", fmt::join(lines, "; ")),
                        {"The settings go into your recipe, and were read from TorchTitan 0.4's "
                         "source and not run."}};
  if (t.recompute == Recompute::selective)
    launch.notes.emplace_back(
        "The plan drops every other product, as its earlier releases did. The default of 0.4 keeps "
        "more.");
  if (nodes_of(t) > 1)
    launch.notes.push_back(fmt::format("Start it on {} nodes with torchrun.", nodes_of(t)));
  if (element_bytes(t.dtype) < 2)
    launch.notes.emplace_back("The recipe must convert the linear layers to the plan's type.");
  note_unset(workload, t, launch);
  return launch;
}

TrainingLaunch megatron_launch(const workload::Workload& workload, const Training& t) {
  const ParallelLayout& layout = t.layout;
  Command command("torchrun");
  command.add("--nproc-per-node", layout.gpus / nodes_of(t));
  if (nodes_of(t) > 1)
    command.add("--nnodes", nodes_of(t))
        .add(R"(--node-rank "$NODE_RANK" --master-addr "$HEAD_ADDR")");
  command.add("pretrain_gpt.py $MODEL_ARGS")
      .add("--seq-length", t.sequence)
      .add("--micro-batch-size", t.micro_batch)
      .add("--global-batch-size", t.global_batch)
      .add("--tensor-model-parallel-size", layout.tensor)
      .add("--pipeline-model-parallel-size", layout.pipeline)
      .add_above_one("--num-virtual-stages-per-pipeline-rank",
                     layout.pipeline > 1 ? layout.virtual_stages : 1)
      .add_above_one("--context-parallel-size", layout.context)
      .add_above_one("--expert-model-parallel-size", layout.expert)
      .add_if(layout.expert > 1 && layout.tensor > 1, "--expert-tensor-parallel-size 1")
      .add_if(layout.tensor > 1 && layout.is_sequence_parallel, "--sequence-parallel")
      .add_if(element_bytes(t.dtype) <= 2, t.dtype == Dtype::fp16 ? "--fp16" : "--bf16")
      .add_if(t.dtype == Dtype::fp8, "--fp8-format hybrid")
      .add_if(layout.sharding != Sharding::none,
              "--use-distributed-optimizer --overlap-param-gather")
      .add_if(layout.replicas() > 1 || layout.sharding != Sharding::none, "--overlap-grad-reduce")
      .add_if(t.recompute == Recompute::selective,
              "--recompute-granularity selective --recompute-modules layernorm")
      .add_if(t.recompute == Recompute::selective && has_experts(workload),
              "moe_act --moe-grouped-gemm")
      .add_if(t.recompute == Recompute::full,
              "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1")
      .add_if(t.offload != Offload::none,
              "--optimizer-cpu-offload --use-precision-aware-optimizer");
  if (layout.sharding > Sharding::optimizer)
    command.add("--use-megatron-fsdp --data-parallel-sharding-strategy",
                layout.sharding == Sharding::full ? "optim_grads_params" : "optim_grads");
  TrainingLaunch launch{command.text(),
                        "",
                        {"$MODEL_ARGS has the model, the data and the schedule. The flags were "
                         "read from Megatron 0.21's source and not run."}};
  if (workload.layers % (layout.pipeline * layout.virtual_stages) != 0)
    launch.notes.emplace_back(
        "The stages are uneven, so it also needs --pipeline-model-parallel-layout.");
  if (t.optimizer_dtype != Dtype::fp32 || t.offload == Offload::weights)
    launch.notes.emplace_back(
        "Megatron keeps master weights, and its weights stay on the GPU, so it needs more memory "
        "than the plan.");
  note_unset(workload, t, launch);
  return launch;
}

}  // namespace

TrainingLaunch launch_of(const workload::Workload& workload, const Training& training) {
  using enum Framework::Family;
  switch (framework_named(training.framework).family) {
    case transformers: return transformers_launch(workload, training);
    case torchtitan: return torchtitan_launch(workload, training);
    case megatron: return megatron_launch(workload, training);
    default:
      return {
          .notes = {"For its settings, pass --framework transformers, torchtitan or megatron."}};
  }
}

}  // namespace gemmcast
