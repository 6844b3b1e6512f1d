#pragma once

// Which part of a workload one GPU holds, and in which format.

#include "program.hpp"

namespace gemmcast::system {

/// The CUDA context and the libraries' workspaces.
inline constexpr double kContextBytes = 0.6 * 0x1p30;

/// 16 bits for the narrower types, whose other kernels stay at that.
Dtype activation_dtype(const Run& run);

/// The dtype and the weights with which the device runs a layer.
Gemm precision_of(const workload::Operation& operation, const Run& run, const Step& step);

/// The GPUs that divide each expert.
std::int64_t expert_tensor(const Run& run, const Step& step);

/// Of one instance on one GPU: all its parameters, and those that are learnt.
double held_parameters(const workload::Operation& operation, const Run& run, const Step& step);
double learnt_parameters(const workload::Operation& operation, const Run& run, const Step& step);
/// Of one parameter, scales included.
double stored_bytes(const workload::Operation& operation, const Run& run, const Step& step);
/// The GPUs that hold the same part of it.
std::int64_t copies_of(const workload::Operation& operation, const Run& run, const Step& step);

/// Of the layers: on the stage that has most, and on the last.
std::pair<double, double> stage_shares(const workload::Workload& workload, const Run& run);

/// What one sequence of that length keeps on the fullest GPU.
double cache_bytes(const workload::Workload& workload, const Run& run, const Step& step,
                   double keys);

/// What one of `ways` GPUs computes of a layer, in the form that an engine would choose.
ops::attention::Shape attention_shape(const workload::Attention& attention, const Sequences& alike,
                                      double ways, const Run& run, const Step& step);

/// What one microbatch leaves, through all stages.
struct Activations {
  /// Kept for the backward pass; in inference, the most that is live at once.
  double bytes = 0;
  double logits_bytes = 0;
  /// Of the layer that is being computed again.
  double recomputed_bytes = 0;
};

Memory memory_of(const workload::Workload& workload, const Run& run, const Step& step,
                 const Activations& activations = {});

/// Throws InputError, with the reason, for a split that the workload does not allow.
void check_split(const workload::Workload& workload, const Run& run, const Step& step);

}  // namespace gemmcast::system
