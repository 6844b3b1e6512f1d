#pragma once

#include <array>
#include <string>
#include <vector>

namespace gemmcast::system {

enum class Stack : std::uint8_t { eager, compiled };

/// What a software stack adds to the GEMM model. None belongs to a device or a network.
struct StackConstants {
  double dispatch_us;        ///< The host's time for each kernel.
  double kernel_us;          ///< The least that a kernel takes on the device.
  double sequence_us;        ///< The host's time for each sequence in a decoding step.
  double gemm_cost;          ///< A layer's time over the GEMM model's.
  double convolution_cost;   ///< The same for an implicit GEMM,
  double pointwise_cost;     ///< for a 1x1 convolution,
  double winograd_cost;      ///< and further for a 3x3 without tensor cores.
  double layout_passes;      ///< Over an NCHW convolution's input and output, to reorder them.
  double stream_share;       ///< Of the memory bandwidth, element by element,
  double reduction_share;    ///< in a norm, softmax or pooling,
  double depthwise_share;    ///< and in a depthwise convolution.
  double attention_share;    ///< Fused attention's speed, where 0.65 is the attention model's.
  double cache_gain;         ///< How much quicker a pass is within the last-level cache.
  double fresh_page_passes;  ///< Over a large new tensor on a CPU, to fault its pages in.
  double backward_passes;    ///< Memory traffic of the backward pass over the forward one's.
  double backward_convolution_cost;
  double dequantize_cost;
  double power_gain;  ///< Power above idle, over the GEMM model's.
};

/// What data parallelism loses.
struct ServerConstants {
  double overlap_share;    ///< Of the backward pass, what an all-reduce can run beside.
  double interference;     ///< Of the overlapped time, what shows all the same.
  double straggler_share;  ///< Of a step, for each doubling of the GPUs.
  double staged_gb_s;      ///< Between two GPUs whose copies pass through the host.
  double staged_decay;     ///< The power of the GPUs' number by which that falls.
};

struct Software {
  StackConstants eager, compiled, cpu;
  ServerConstants server;
};

struct SoftwareConstant {
  /// Such as `eager.dispatch_us`.
  std::string name;
  double* value;
  /// How unsure its starting value is, as a natural logarithm.
  double log_spread;
};

std::vector<SoftwareConstant> constants_of(Software& software);

/// Round numbers that need no measurement.
Software starting_software();

/// Fitted to the public network measurements. The CPU's stay at their starting values.
const Software& built_in_software();

/// A table of `constant` and `value`. What it leaves out stays as built in.
Software read_software(const std::string& path);

std::string to_csv(Software software);

}  // namespace gemmcast::system
