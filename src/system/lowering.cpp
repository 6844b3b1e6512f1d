// Turns operations into kernels.

#include <algorithm>
#include <cmath>

#include "gemmcast/core/error.hpp"
#include "program.hpp"

namespace gemmcast::system {
namespace {

using workload::Shard;
using Kind = Task::Kind;

double real(std::int64_t size) { return static_cast<double>(size); }

std::int64_t whole(double size) {
  if (!(size < 0x1p50)) throw InputError("a layer is too large at this batch and sequence");
  return std::max<std::int64_t>(1, std::llround(std::ceil(size)));
}

double padded(double size, double unit) { return std::ceil(size / unit) * unit; }

class Lowering {
 public:
  Lowering(const Run& run, Phase phase)
      : m_run(run),
        m_phase(phase),
        // Each decoded token waits for the last, so the batch goes through whole.
        m_microbatches(phase == Phase::decode ? 1 : real(run.microbatches.value())),
        m_batch(std::ceil(real(run.batch) / m_microbatches)),
        m_tokens(phase == Phase::decode ? 1 : real(run.sequence.value_or(1))),
        m_bytes(activation_bytes_of(run.dtype)),
        m_is_compiled(run.stack == Stack::compiled),
        m_trains(phase == Phase::training) {}

  Program lower(const workload::Workload& workload) && {
    for (const workload::Operation& operation : workload.operations) {
      m_current = &operation;
      m_program.sources.emplace_back(operation.name, operation.count);
      m_ways = operation.shard == Shard::none ? 1 : real(m_run.tensor);
      if (m_trains || !operation.is_training_only)
        std::visit([&](const auto& form) { add(form); }, operation.form);
      ++m_index;
    }
    if (m_trains) add_optimizer(workload.parameters() / real(m_run.tensor));
    // Layers in the middle of a network are the usual place to cut it.
    if (m_program.boundary_bytes == 0 && m_outputs > 0)
      m_program.boundary_bytes = m_output_bytes / m_outputs;
    spread_over_gpus(workload.parameters());
    return std::move(m_program);
  }

 private:
  void spread_over_gpus(double parameters) {
    const std::int64_t group = m_run.tensor * m_run.pipeline;
    const double stages = m_program.stages = real(m_run.pipeline);
    m_program.microbatches = m_microbatches;
    m_program.jobs = real(m_run.jobs);
    m_program.farthest_stage_gpu = std::max(m_run.tensor, group - 1);
    m_program.sampled_sequences = m_phase == Phase::decode ? m_batch : 0;
    m_program.cache_bytes /= stages;
    const double held = parameters / real(m_run.tensor) / stages;
    m_program.resident_bytes = held * (m_trains ? trained_bytes_each() : weight_bytes_of(m_run));
    if (!m_trains) return;
    m_program.boundary_crossings = 2;
    m_program.activation_bytes *= std::min(stages, m_microbatches) / stages;
    // Gradients are summed in fp32.
    if (m_run.replicas() > 1) m_program.gradients = {4 * held, 1, m_run.replicas(), group};
  }

  /// fp32 weights and gradients, the optimizer's state, and a narrow copy in mixed precision.
  [[nodiscard]] double trained_bytes_each() const {
    const double state = m_run.optimizer == Optimizer::adam  ? 8
                         : m_run.optimizer == Optimizer::sgd ? 4
                                                             : 0;
    return 8 + state + (element_bytes(m_run.dtype) < 4 ? 2 : 0);
  }

  Task& emit(Task task) {
    task.operation = m_index;
    task.count *= m_current == nullptr ? 1 : real(m_current->count);
    return m_program.tasks.emplace_back(task);
  }

  void emit_pass(Kind kind, double read, double written, double kernels, bool is_in_place = false) {
    const double bytes = (read + written) * m_bytes;
    Task task{.kind = kind,
              .kernels = kernels,
              .bytes = bytes,
              .working_bytes = (is_in_place ? read * m_bytes : bytes) / std::max(kernels, 1.0),
              .new_bytes = is_in_place ? 0 : written * m_bytes};
    emit(task);
    task.is_backward = true;
    if (m_trains) emit(task);
  }

  /// A product, and in training the two that give its inputs' gradients.
  void emit_product(Task task, bool needs_input_gradient = true) {
    const Gemm forward = task.gemm;
    emit(task);
    m_program.operations += task.operations * real(m_current->count) * (m_trains ? 3 : 1);
    if (!m_trains) return;
    task.is_backward = true;
    task.gemm = {forward.m, forward.k, forward.n, forward.batch, forward.dtype, Layout::tt};
    if (needs_input_gradient) emit(task);
    task.gemm = {forward.n, forward.k, forward.m, forward.batch, forward.dtype, Layout::nt};
    emit(task);
  }

  void hold(double read, double written, double kept) {
    const double count = real(m_current->count);
    m_program.activation_bytes =
        m_trains ? m_program.activation_bytes + kept * m_bytes * count
                 : std::max(m_program.activation_bytes, 1.5 * (read + written) * m_bytes);
    m_output_bytes += written * m_bytes * count;
    m_outputs += count;
  }

  void add(const workload::MatMul& layer) {
    const bool is_for_last_token =
        layer.is_pooled || (layer.is_head && m_phase == Phase::first_token);
    const double tokens = m_batch * (is_for_last_token ? 1 : m_tokens);
    const double n = real(layer.n) / (m_current->shard == Shard::output ? m_ways : 1);
    const double k = real(layer.k) / (m_current->shard == Shard::input ? m_ways : 1);
    const double rows = real(layer.m) * (layer.pairs > 0 ? 1 : tokens);
    // Rows choose their experts evenly and independently.
    const double experts =
        real(layer.experts) * (1 - std::pow(1 - real(layer.active) / real(layer.experts), rows));
    const double copies = layer.pairs > 0 ? real(layer.pairs) * tokens : std::round(experts);
    const double m = layer.pairs > 0 ? rows : rows * real(layer.active) / copies;
    Task task{.kind = Kind::gemm,
              .operations = 2 * m * n * k * copies,
              .new_bytes = m * n * copies * m_bytes,
              .gemm = {whole(m), whole(n), whole(k), whole(copies), m_run.dtype}};
    if (layer.experts > 1 && !m_is_compiled) task.kernels = copies;
    if (layer.pairs == 0 && m_run.weight_bits)
      task.gemm.weights = m_run.weight_bits == 4 ? Weights::int4 : Weights::int8;
    task.bytes = task.gemm.footprint_bytes();
    emit_product(task);
    hold(m * k * copies, m * n * copies, m * n * copies);
    // The activations are narrowed on their way in.
    if (element_bytes(m_run.dtype) < 2)
      emit_pass(Kind::stream, m * k * copies, m * k * copies / 2, 1);
    if (m_current->shard != Shard::input) return;
    m_program.boundary_bytes = rows * n * m_bytes;
    if (m_ways > 1)
      m_program.exchanges.push_back(
          {rows * n * m_bytes, real(m_current->count) * (m_trains ? 2 : 1), m_run.tensor});
  }

  void add(const workload::Convolution& conv) {
    const double samples = m_batch * m_tokens;
    const double groups = real(conv.groups);
    const double taps = real(conv.kernel_height) * real(conv.kernel_width);
    const double m = samples * real(conv.out_height) * real(conv.out_width);
    const double n = real(conv.out_channels) / groups;
    const double depth = real(conv.in_channels) / groups;
    const double input =
        samples * real(conv.in_height) * real(conv.in_width) * real(conv.in_channels);
    const double output = m * real(conv.out_channels);
    const bool has_tensor_cores =
        physics::engine_of({{.dtype = m_run.dtype}, m_run.device}) == physics::Engine::tensor;
    // Tensor cores take channels in fours for an image, and else in eights.
    const double unit = !has_tensor_cores ? 1 : depth <= 4 ? 4 : 8;
    const double bytes =
        (std::min(input, m * taps * real(conv.in_channels)) + output + n * depth * taps * groups) *
        m_bytes;
    Task task{.kind = conv.groups > 1 && depth <= 2 ? Kind::depthwise
                      : taps == 1                   ? Kind::pointwise
                                                    : Kind::convolution,
              .bytes = bytes,
              .operations = 2 * m * n * depth * taps * groups,
              .working_bytes = bytes,
              .new_bytes = output * m_bytes,
              .gemm = {whole(m), whole(has_tensor_cores ? padded(n, 8) : n),
                       whole(padded(padded(depth, unit) * taps, has_tensor_cores ? 8 : 1)),
                       conv.groups, m_run.dtype},
              .is_winograd = !has_tensor_cores && conv.kernel_height == 3 &&
                             conv.kernel_width == 3 && conv.in_width < 2 * conv.out_width - 1 &&
                             depth > 4};
    emit_product(task, conv.in_channels > 3);
    hold(input, output, output);
    // cuDNN runs a 1x1 in NCHW as it is; oneDNN reorders everything. A compiler chooses the layout
    // itself.
    const bool reorders =
        m_run.device->is_cpu() || (has_tensor_cores && task.kind == Kind::convolution);
    if (reorders && !m_run.is_channels_last && !m_is_compiled) {
      const double weights = m_run.device->is_cpu() ? n * depth * taps * groups : 0;
      emit({.kind = Kind::layout,
            .count = m_trains ? 3.0 : 1.0,
            .kernels = 0,
            .bytes = (input + output + weights) * m_bytes,
            .working_bytes = bytes,
            .new_bytes = (input + output) * m_bytes});
    }
  }

  void add(const workload::Attention& attention) {
    const double context = real(m_run.sequence.value_or(1)) +
                           (m_phase == Phase::decode ? real(m_run.new_tokens) / 2 : 0);
    const auto seen = [&](double keys) {
      return attention.window > 0 ? std::min(keys, real(attention.window)) : keys;
    };
    const double queries = attention.queries > 0 ? real(attention.queries) : m_tokens;
    const double keys = seen(attention.keys > 0 ? real(attention.keys) : context);
    const double heads = std::ceil(real(attention.heads) / m_ways) * m_batch;
    const double widths = real(attention.head_dim) + real(attention.value_dim);
    // A latent cache is shared by all heads, so each GPU holds the whole of it.
    const double cached = m_batch * (attention.cache_elements > 0
                                         ? real(attention.cache_elements)
                                         : std::ceil(real(attention.kv_heads) / m_ways) * widths);
    const double own = heads * queries * widths;
    const double scores = heads * queries * keys;
    if (attention.is_causal && m_phase >= Phase::first_token)
      m_program.cache_bytes += cached / m_batch * real(m_run.batch) *
                               seen(real(m_run.sequence.value_or(1)) + real(m_run.new_tokens)) *
                               m_bytes * real(m_current->count);

    if (m_run.fuses_attention.value() || m_phase == Phase::decode) {
      // Blocks wholly behind the mask are skipped.
      const double visited =
          attention.is_causal && queries > 1
              ? std::min(1.0, 1 - keys / (2 * std::max(queries, keys)) + 64 / keys)
              : 1;
      Task task{.kind = Kind::attention,
                .bytes = (own + cached * keys) * m_bytes,
                .operations = 2 * heads *
                              (queries > 1 ? padded(queries, 64) * padded(keys, 64) : keys) *
                              widths * visited,
                .new_bytes = own / 2 * m_bytes};
      emit(task);
      m_program.operations +=
          2 * scores * widths * visited * real(m_current->count) * (m_trains ? 3 : 1);
      // The backward pass computes the scores again.
      if (m_trains)
        emit({.kind = Kind::attention,
              .bytes = 2 * task.bytes,
              .operations = 2.5 * task.operations,
              .is_backward = true});
      // An eager cache grows by being copied.
      if (m_phase == Phase::decode && !m_is_compiled)
        emit_pass(Kind::stream, cached * keys, cached * keys, 2);
      return hold(own, own / 2, own / 2);
    }
    const Dtype dtype = element_bytes(m_run.dtype) < 2 ? Dtype::fp16 : m_run.dtype;
    for (const Gemm& gemm :
         {Gemm{whole(queries), whole(keys), attention.head_dim, whole(heads), dtype},
          Gemm{whole(queries), attention.value_dim, whole(keys), whole(heads), dtype,
               Layout::tt}}) {
      emit_product({.kind = Kind::gemm,
                    .bytes = gemm.footprint_bytes(),
                    .operations = gemm.operations(),
                    .new_bytes = gemm.c_bytes(),
                    .gemm = gemm});
    }
    // Queries, keys, values and the result are each copied into place. The scores are scaled,
    // masked, and in training dropped out.
    emit_pass(Kind::stream, 2 * own, 2 * own, 4);
    const double passes = m_is_compiled ? 0 : m_trains ? 3 : 2;
    if (passes > 0) emit_pass(Kind::stream, passes * scores, passes * scores, passes);
    emit_pass(Kind::reduction, scores, scores, 1);
    hold(scores, scores, 2.25 * scores + own / 2);
  }

  void add(const workload::Pass& pass) {
    const double scale = m_batch * m_tokens / m_ways;
    const double read = real(pass.reads) * scale;
    const double written = real(pass.writes) * scale;
    const double kernels = real(pass.kernels);
    const Kind kind = pass.reduces ? Kind::reduction : Kind::stream;
    const bool is_joined = m_is_compiled && (pass.fuses || pass.fused_traffic > 0);
    if (is_joined) {
      emit_pass(kind, real(pass.fused_traffic) * scale, 0, pass.fuses ? 0 : 1);
    } else {
      emit_pass(kind, read, written, m_is_compiled ? 1 : kernels, pass.is_in_place);
    }
    // Of a chain of kernels, about every other result is needed again.
    hold(read / kernels, written / kernels,
         pass.is_in_place || pass.fuses ? 0
                                        : written / (is_joined ? kernels : std::min(kernels, 2.0)));
  }

  void add(const workload::Uncosted& /*operation*/) {}

  /// One fused pass over the fp32 weights, their gradients and the optimizer's state.
  void add_optimizer(double parameters) {
    m_current = nullptr;
    if (m_run.optimizer == Optimizer::none) return;
    const double bytes = parameters * 4 * (m_run.optimizer == Optimizer::adam ? 7 : 5);
    emit({.kind = Kind::stream, .kernels = 4, .bytes = bytes, .working_bytes = bytes});
  }

  const Run& m_run;
  Phase m_phase;
  double m_microbatches, m_batch, m_tokens, m_bytes;
  bool m_is_compiled, m_trains;
  const workload::Operation* m_current = nullptr;
  std::size_t m_index = 0;
  double m_ways = 1;
  double m_output_bytes = 0;
  double m_outputs = 0;
  Program m_program;
};

}  // namespace

double activation_bytes_of(Dtype dtype) { return std::max(2.0, element_bytes(dtype)); }

double weight_bytes_of(const Run& run) {
  // A 16-bit scale for every 32 weights of 4 bits; for 8 bits, too few to count.
  return !run.weight_bits ? element_bytes(run.dtype) : run.weight_bits == 4 ? 4.5 / 8 : 1;
}

Program lower(const workload::Workload& workload, const Run& run, Phase phase) {
  return Lowering(run, phase).lower(workload);
}

Program lower_linpack(std::int64_t order, const Run& run) {
  const double size = real(order);
  const double panel = std::min(size, run.device->is_cpu() ? 256.0 : 1024.0);
  const double panels = std::ceil(size / panel);
  const double groups = std::min(panels, 16.0);
  // The grid of GPUs is as square as their number allows.
  auto grid_rows = static_cast<std::int64_t>(std::sqrt(real(run.gpus)));
  while (run.gpus % grid_rows != 0) --grid_rows;
  Program program;
  program.sources = {
      {"trailing update", 1}, {"panel and triangular solve", 1}, {"pivots and row swaps", 1}};
  program.jobs = real(run.jobs);
  for (int group = 0; group < static_cast<int>(groups); ++group) {
    // The root mean square of the sizes that are left, so that the operations add up.
    const double upper = 1 - group / groups;
    const double lower = upper - 1 / groups;
    const double left = size * std::sqrt((upper * upper + upper * lower + lower * lower) / 3);
    const double rows = padded(left / real(grid_rows), 8);
    const double columns = padded(left / real(run.gpus / grid_rows), 8);
    const double count = size / panel / groups;
    const Gemm update{whole(rows), whole(columns), whole(panel), 1, Dtype::fp64, Layout::nt, -1, 1};
    program.tasks.push_back({.kind = Kind::gemm,
                             .count = count,
                             .bytes = update.compulsory_bytes(),
                             .operations = update.operations(),
                             .gemm = update});
    // The triangular solve and the panel's factorisation, then its pivot searches and row swaps.
    const Gemm solve{whole(rows + columns), whole(panel), whole(panel), 1, Dtype::fp64, Layout::nt};
    program.tasks.push_back({.kind = Kind::gemm,
                             .operation = 1,
                             .count = count,
                             .bytes = solve.compulsory_bytes(),
                             .operations = solve.operations(),
                             .gemm = solve});
    const double moved_bytes = 8 * panel * (4 * columns + 2 * std::log2(panel + 1) * rows);
    program.tasks.push_back({.kind = Kind::reduction,
                             .operation = 2,
                             .count = count,
                             .kernels = panel / 8,
                             .bytes = moved_bytes,
                             .working_bytes = moved_bytes});
    // Looking ahead hides about half of the broadcasts, each of which moves half of what an
    // all-reduce does.
    if (run.gpus > 1) program.exchanges.push_back({2 * panel * (rows + columns), count, run.gpus});
  }
  program.operations = (2 * size / 3 + 1.5) * size * size / real(run.gpus);
  program.activation_bytes = 8 * size * size / real(run.gpus);
  return program;
}

}  // namespace gemmcast::system
