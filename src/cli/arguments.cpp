#include "arguments.hpp"

#include <CLI/CLI.hpp>

#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"

namespace gemmcast::cli {
namespace {

constexpr const char* kModelHelp = "A model file, built-in (default), or physics for no learning";

/// Declares one command and its options.
class Command {
 public:
  Command(CLI::App& program, Arguments& arguments, const std::string& name,
          const std::string& purpose, const std::string& example)
      : m_command(*program.add_subcommand(name, purpose)), m_arguments(arguments) {
    m_command.footer("Example:\n  gemmcast " + example);
    value("--format", arguments.format, "FORMAT", "table, csv or json");
    values("--device-file", arguments.device_files, "FILE",
           "Add the devices in this file; may be repeated");
  }

  void values(const std::string& flag, std::vector<std::string>& target, const std::string& type,
              const std::string& help) {
    m_command.add_option(flag, target, help)->type_name(type)->allow_extra_args(false);
  }

  CLI::Option* value(const std::string& flags, Arguments::Value& target, const std::string& type,
                     const std::string& help) {
    return m_command
        .add_option_function<std::string>(
            flags, [&target](const std::string& text) { target = text; }, help)
        ->type_name(type)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }

  CLI::Option* operands(const std::string& name, const std::string& help) {
    return m_command.add_option(name, m_arguments.operands, help)->type_name("");
  }

  void flag(const std::string& name, bool& target, const std::string& help) {
    m_command.add_flag(name, target, help);
  }

  /// In a file, these fill the columns and cells that it lacks.
  void query_options() {
    Arguments& a = m_arguments;
    value("--device", a.device, "DEVICE",
          "A catalogue name, a driver's name, a device file, host or cuda:N");
    value("--dtype", a.dtype, "TYPE",
          "fp64, fp32 (default on a CPU), tf32, fp16 (on a GPU), bf16, fp8, int8 or fp4");
    value("--layout", a.layout, "LAYOUT",
          "Storage of A, then B: t row-major, n column-major (default tn)");
    value("--batch", a.batch, "N", "GEMMs in one call (default 1)");
    value("--beta", a.beta, "X", "Other than 0, C is read too (default 0)");
    value("--regime", a.regime, "REGIME", "burst (default), sustained, cold or call");
    value("--kernel", a.kernel, "KERNEL",
          "A family or a kernel's name (default: the vendor library)");
    value("--tile", a.tile, "MxNxK", "The thread block's tile");
    value("--stages", a.stages, "N", "Pipeline stages");
    value("--split-k", a.split_k, "N", "Slices along k");
    value("--power-limit", a.power_limit, "WATTS", "Default: the board's own");
    value("--clock", a.clock, "MHZ", "Requested core clock (default: boost)");
  }

  void network_options() {
    Arguments& a = m_arguments;
    value("--model", a.model, "MODEL", kModelHelp);
    value("--mode", a.mode, "MODE", "infer (default) or train");
    value("--dtype", a.dtype, "TYPE", "Default: fp16 on a GPU, fp32 on a CPU");
    value("--batch", a.batches, "N,...", "For each GPU (default 1)");
    value("--seq", a.seq, "N", "Tokens in a sample or prompt");
    value("--new-tokens", a.new_tokens, "N", "Tokens to generate (default 256)");
    value("--image-size", a.image_size, "N", "Default: the network's own");
    value("--layout", a.memory_format, "LAYOUT", "nchw (default) or nhwc");
    value("--stack", a.stack, "STACK",
          "eager (default), or compiled, as torch.compile and vLLM are");
    value("--attention", a.attention, "KIND",
          "eager or fused (default: fused at 16 bits or fewer)");
    value("--weight-bits", a.weight_bits, "BITS", "8 or 4, for quantised weights");
    value("--optimizer", a.optimizer, "NAME", "adam, sgd or none");
    value("--power-limit", a.power_limits, "WATTS,...",
          "For each GPU: 300,400, or 300:700:50, or 80% of the board's own");
    value("--order", a.order, "N", "Of hpl (default: what fills the memory)");
    value("--gpus", a.gpus, "N,...", "Default 1");
    value("--parallel", a.parallel, "KIND",
          "data, tensor or pipeline (default: data, where the weights fit)");
    value("--tensor", a.tensor, "N", "GPUs that share each layer");
    value("--pipeline", a.pipeline, "N", "Stages");
    value("--microbatches", a.microbatches, "N", "Default: four for each stage");
    value("--link", a.link, "LINK",
          "pcie, pcie-dual, nvlink, nvswitch, network, or imported files");
    value("--node-gpus", a.node_gpus, "N", "Default 8");
    value("--network-gbps", a.network_gbps, "GBIT_S", "Between nodes, for each GPU");
    value("--jobs", a.jobs, "N", "Copies that share each GPU: an estimate");
    value("--constants", a.constants, "FILE", "What network --fit printed");
  }

  void power_log_options() {
    value("--from", m_arguments.from, "TIME",
          "A power log's window: seconds from its start, or a time");
    value("--to", m_arguments.to, "TIME", "The window's end");
    value("--interval", m_arguments.interval, "DURATION",
          "Between the samples of a log that has no times");
  }

  void training_options() {
    operands("FILE", "Measurement files or profilers' output; - is standard input")->required();
    flag("--keep-incorrect", m_arguments.keep_incorrect,
         "Also take rows whose result was marked incorrect");
    value("--seed", m_arguments.seed, "N", "The same seed gives the same result (default 0)");
    value("--threads", m_arguments.threads, "N",
          "Default: all cores. The result does not depend on it");
    query_options();
  }

 private:
  CLI::App& m_command;
  Arguments& m_arguments;
};

void declare_measure(CLI::App& program, Arguments& a) {
  Command measure(
      program, a, "measure", "Time real kernels on this CPU or a CUDA GPU",
      "measure 256:2048 1,16x4096x4096 --device host --kernel blas,blocked -o results.csv");
  measure.operands("SHAPE", "MxNxK, where each may be a list A,B or a range LOW:HIGH[:STEP]");
  measure.value("--device", a.device, "DEVICE", "host or cuda:N");
  measure.value("-o,--output", a.output, "FILE",
                "Add the rows that this file lacks; {shard} is replaced");
  measure.value("--input", a.input, "FILE", "Measure each row of this table; flags fill its gaps");
  measure.value("--preset", a.preset, "PRESET", "calibration, or paper for the paper's two grids");
  measure.value("--kernel", a.kernel, "K,...",
                "host: blas (default), blocked, tiled. cuda: cublas (default), cutlass, tiled");
  measure.value("--tile", a.tile, "T,...", "16, a range 1:32, or MxNxK");
  measure.value("--dtype", a.dtype, "TYPE,...", "Default: fp32 on host and for tiled, else fp16");
  measure.value("--layout", a.layout, "LAYOUT,...", "tn (default), nn, nt or tt");
  measure.value("--regime", a.regime, "REGIME,...",
                "burst (default), cold, call, or sustained, which meters power");
  measure.value("--batch", a.batch, "N,...", "GEMMs in one call (default 1)");
  measure.value("--alpha", a.alpha, "X,...", "Default 1");
  measure.value("--beta", a.beta, "X,...", "Default 0");
  measure.value("--operands", a.operand_values, "KIND,...",
                "random (default), or constant for zeros");
  measure.value("--threads", a.kernel_threads, "N,...", "On host (default: all cores)");
  measure.value("--registers", a.registers, "RxC,...",
                "The register block of blocked, such as 6x16");
  measure.value("--stages", a.stages, "N,...", "Of cutlass");
  measure.value("--warps", a.warps, "N,...", "Of cutlass");
  measure.value("--split-k", a.split_k, "N,...", "Of cutlass");
  measure.value("--budget", a.budget, "DURATION",
                "Skip what will not fit in this time (calibration: 5m)");
  measure.value("--point-budget", a.point_budget, "DURATION",
                "The longest that one point is timed (default 1s)");
  measure.value("--seed", a.seed, "N", "For the operands, the order and the calibration's shapes");
  measure.value("--shard", a.shard, "I/N", "Do one part of N (default: this Slurm array task's)");
  measure.value("--sbatch", a.sbatch, "N", "Print a Slurm script that does the sweep in N tasks");
  measure.value("--soak", a.soak, "DURATION", "Loop one kernel, and log its speed over time");
  measure.flag("--dry-run", a.dry_run, "List the points and the expected time");
  measure.flag("--self-check", a.self_check, "Check every kernel, the timers and the sensors");
}

void declare_tune(CLI::App& program, Arguments& a) {
  Command tune(program, a, "tune", "Choose a tile, a power limit or better dimensions",
               "tune 16x4096x4096 --device a100 --kernel triton --top 3 --emit triton");
  tune.operands("SHAPE", "MxNxK, or a file of shapes");
  tune.value("--input", a.input, "FILE", "A table or log of shapes, weighed by any count column");
  tune.value("--model", a.model, "MODEL", kModelHelp);
  tune.value("--objective", a.objective, "WHAT",
             "time (default), energy, or edp for their product");
  tune.value("--top", a.top, "N", "Default: 10 in a table, and all in CSV or JSON");
  tune.flag("--pareto", a.pareto, "Only those that nothing beats in both time and energy");
  tune.value("--candidates", a.candidates, "FILE",
             "Your own list, with the kernel and tile columns");
  tune.flag("--wide", a.wide, "Add larger Triton tiles, of which there are no measurements");
  tune.value("--cover", a.cover, "K", "Choose at most K kernels that serve all the shapes");
  tune.value("--emit", a.emit, "WHAT", "Print code: cutlass, profiler, cmake or triton");
  tune.value("--verify", a.verify, "N",
             "Measure the first N on the device at hand, and re-rank them");
  tune.value("--sweep", a.sweep, "KNOB", "Vary the power-limit or the clock instead");
  tune.value("--values", a.values, "LIST", "For --sweep: 300,400 or 300:700:50");
  tune.value("--max-slowdown", a.max_slowdown, "PERCENT", "For --sweep (default 5)");
  tune.flag("--advise", a.advise, "Find nearby sizes that run better instead");
  tune.flag("--tile-study", a.tile_study, "The paper's study of tiles 1 to 32 instead");
  tune.query_options();
  tune.value("--threads", a.kernel_threads, "N",
             "On a CPU, the kernel's threads (default: all cores)");
}

void declare_import(CLI::App& program, Arguments& a) {
  Command command(program, a, "import",
                  "Convert the output of profilers, nvidia-smi and other tools",
                  "import results.gemm.csv --device rtx-4090 -o rows.csv");
  command.operands("FILE", "Files of one kind; the format is told from the content")->required();
  command.value("-o,--output", a.output, "FILE", "Default: standard output");
  command.value("--device", a.device, "DEVICE", "For a file that does not name its GPU");
  command.value("--dtype", a.dtype, "TYPE", "For a file that does not give its type");
  command.value("--regime", a.regime, "REGIME", "Default: that of the tool's method");
  command.power_log_options();
  command.value("--as", a.as, "FORMAT", "Take it as this format, whatever it looks like");
}

void declare_networks(CLI::App& program, Arguments& a) {
  Command network(program, a, "network", "Predict a whole network, on one GPU or many",
                  "network resnet50 --device a100 --mode train --batch 256 --gpus 1,2,4,8");
  network.operands("NAME", "A built-in network, a config.json or a workload file");
  network.value("--device", a.device, "DEVICE", "A catalogue name, a device file or host");
  network.network_options();
  network.value("--show", a.show, "PART", "layers, links or workload instead of the summary");
  network.value("--fit", a.fit, "FILE",
                "Print the software's constants, fitted to these network timings");

  Command compare(
      program, a, "compare", "Set devices side by side, or a benchmark beside what is expected",
      "compare llama-3.1-8b --device h100-sxm,l40s --batch 32 --price h100-sxm=2.5,l40s=0.9");
  compare.operands("SUBJECT", "MxNxK, a network, or the output of HPL, nccl-tests or Phoronix")
      ->required();
  compare.value("--device", a.devices, "D,...", "Names, device files, host, or all");
  compare.values("--price", a.prices, "D=USD", "For one GPU and hour; may be repeated");
  compare.values("--purchase", a.purchases, "D=USD", "For one GPU; may be repeated");
  compare.value("--electricity", a.electricity, "USD", "For a kWh, with --purchase");
  compare.value("--years", a.years, "N", "Over which a purchase is spread (default 3)");
  compare.value("--regime", a.regime, "REGIME", "For a shape");
  compare.network_options();
}

void declare_pages(CLI::App& program, Arguments& a) {
  Command report(program, a, "report",
                 "Draw measurements, logs, a model or a network on one HTML page",
                 "report results.csv --model my.model -o report.html");
  report.operands("SUBJECT", "Files that gemmcast reads, a model, or a network");
  report.value("-o,--output", a.output, "FILE", "Default: standard output");
  report.value("--device", a.device, "DEVICE",
               "For a network, or a file that does not name its GPU");
  report.value("--regime", a.regime, "REGIME", "For a file that does not give it");
  report.flag("--keep-incorrect", a.keep_incorrect,
              "Also take rows whose result was marked incorrect");
  report.power_log_options();
  report.network_options();

  Command serve(program, a, "serve", "Explore predictions in a browser on this machine",
                "serve --port 8080 --model my.model");
  serve.value("--port", a.port, "N", "Default 8080; 0 takes any that is free");
  serve.value("--model", a.model, "MODEL", kModelHelp);
}

void declare_commands(CLI::App& program, Arguments& a) {
  const std::string preset_help = "standard (default), or paper for the paper's forests";

  Command predict(program, a, "predict", "Predict time, power and energy",
                  "predict 4096x11008x4096 --device h100-sxm --dtype bf16");
  predict.operands("SHAPE", "MxNxK, or a file as for --input");
  predict.value("--input", a.input, "FILE",
                "Predict each row of this table or log; flags fill its gaps");
  predict.value("--model", a.model, "MODEL", kModelHelp);
  predict.flag("--explain", a.explain, "Show the working");
  predict.query_options();
  predict.value("--threads", a.kernel_threads, "N",
                "On a CPU, the kernel's threads (default: all cores)");

  Command devices(program, a, "devices", "List the devices, or show one with its figures' origins",
                  "devices h100-sxm");
  devices.operands("NAME", "A catalogue name, a driver's name or a device file");
  devices.value("--model", a.model, "MODEL", "Show what this model has measurements of");

  Command train(program, a, "train", "Learn a model from measurements alone",
                "train results.csv -o my.model");
  train.value("-o,--output", a.output, "MODEL", "The model file to write")->required();
  train.value("--preset", a.preset, "PRESET", preset_help);
  train.training_options();

  Command calibrate(program, a, "calibrate", "Adapt a model to a few rows from your GPU",
                    "calibrate results.csv --device rtx-4090 -o my.model");
  calibrate.value("-o,--output", a.output, "MODEL", "The model file to write")->required();
  calibrate.value("--model", a.model, "MODEL", kModelHelp);
  calibrate.training_options();

  Command evaluate(program, a, "evaluate", "Measure accuracy on held-out rows",
                   "evaluate results.csv --split weights");
  evaluate.value("--split", a.split, "SPLIT",
                 "Hold out each shape (default), weights (n, k), device, or random rows");
  evaluate.value("--preset", a.preset, "PRESET", preset_help);
  evaluate.value("--model", a.model, "MODEL",
                 "Score this model on all the rows instead of training");
  evaluate.value("--folds", a.folds, "N", "Run at most this many folds");
  evaluate.value("--repeats", a.repeats, "N", "Average over this many split seeds (default 1)");
  evaluate.value("--show", a.show, "PART",
                 "Only scores, worst or importance (CSV holds one; default scores)");
  evaluate.training_options();

  declare_measure(program, a);
  declare_tune(program, a);
  declare_import(program, a);
  declare_networks(program, a);
  declare_pages(program, a);
  Command(program, a, "completion", "Print a shell's completion script",
          "completion bash > ~/.local/share/bash-completion/completions/gemmcast")
      .operands("SHELL", "bash, zsh or fish")
      ->required()
      ->expected(1);
}

}  // namespace

std::vector<std::pair<std::string, std::vector<std::string>>> flags_by_command() {
  Arguments unused;
  CLI::App program;
  declare_commands(program, unused);
  std::vector<std::pair<std::string, std::vector<std::string>>> commands;
  for (const CLI::App* command : program.get_subcommands(nullptr)) {
    std::vector<std::string> flags;
    for (const CLI::Option* option : command->get_options())
      flags.insert(flags.end(), option->get_lnames().begin(), option->get_lnames().end());
    commands.emplace_back(command->get_name(), std::move(flags));
  }
  return commands;
}

std::optional<Arguments> parse_arguments(const std::vector<std::string>& words) {
  Arguments arguments;
  CLI::App program("Predicts the time, power and energy of matrix multiplications on GPUs.",
                   "gemmcast");
  program.set_version_flag("--version", "gemmcast " GEMMCAST_VERSION);
  program.require_subcommand(0, 1);
  declare_commands(program, arguments);
  try {
    program.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    program.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError(printable(error.what()) + " (see --help)");
  }
  if (program.get_subcommands().empty()) {
    throw InputError("give a command, such as predict (see --help)");
  }
  arguments.words = words;
  arguments.command = program.get_subcommands().front()->get_name();
  return arguments;
}

}  // namespace gemmcast::cli
