#pragma once

// Which part of a workload one GPU holds, and in which format.

#include "memory.hpp"

namespace gemmcast {

/// Engines generate and frameworks train, where a model with a sequence is compiled.
bool runs_on_engine_or_framework(const workload::Workload& workload, const Job& job, Phase phase);
/// The one that the job names; or else llama.cpp, for GGUF and on Apple. Empty for a typical one.
std::optional<ServingEngine> engine_of(const workload::Workload& workload, const Job& job);
Software software_of(const workload::Workload& workload, const Job& job, Phase phase);

inline bool is_in_a_layer(const workload::Operation& operation) {
  return operation.part != workload::Part::embedding && operation.part != workload::Part::head;
}
bool has_experts(const workload::Workload& workload);
Optimizer optimizer_of(const workload::Workload& workload, const Job& job);

/// bf16, or the nearest that the device has.
Dtype usual_model_dtype(const Device& device);
Dtype kv_dtype_of(const workload::Workload& workload, const Job& job);
bool fuses_attention(const workload::Workload& workload, const Job& job, Phase phase);
/// 16 bits for the narrower types, whose other kernels stay at that.
Dtype activation_dtype(const Job& job);

/// The dtype and the weights with which the device runs a layer.
Gemm precision_of(const workload::Operation& operation, const Job& job);

/// The GPUs that divide each expert.
std::int64_t expert_tensor(const Job& job);
/// Spread over more than a node's 8 GPUs, a server's busiest experts would hold up all the others,
/// so it is taken to move and repeat them by their load.
inline bool balances_experts(const Job& job) { return job.layout.expert > 8; }
/// Its experts, and so many repeated ones that each GPU has as many as the fullest.
std::int64_t expert_slots(const workload::MatMul& layer, const Job& job);

/// Of one instance on one GPU: all its parameters, and those that are learnt.
double held_parameters(const workload::Operation& operation, const Job& job);
double learnt_parameters(const workload::Operation& operation, const Job& job);
/// Of one parameter, scales included.
double stored_bytes(const workload::Operation& operation, const Job& job);
/// The GPUs that hold the same part of it.
std::int64_t copies_of(const workload::Operation& operation, const Job& job);

/// Of the layers: on the stage that has most, and on the last.
std::pair<double, double> stage_shares(const workload::Workload& workload,
                                       const ParallelLayout& layout);

/// What one sequence of that length keeps on the stage that has most layers.
double cache_bytes(const workload::Workload& workload, const Job& job, double keys);

/// What one of `ways` GPUs computes of a layer, in the form that an engine would choose.
ops::attention::Shape attention_shape(const workload::Attention& attention, const Sequences& alike,
                                      double ways, Dtype kv_dtype, bool trains);

/// Throws InputError, with the reason, for a dtype, a limit or a layout that cannot be run.
void check_job(const workload::Workload& workload, const Job& job);

}  // namespace gemmcast
