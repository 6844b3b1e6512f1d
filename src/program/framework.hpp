#pragma once

// Where training frameworks differ in what they keep, from their source.

#include "gemmcast/job.hpp"

namespace gemmcast {

struct Framework {
  /// Whose settings are printed.
  enum class Family : std::uint8_t { other, transformers, torchtitan, megatron };

  std::string_view name{};
  Family family = Family::other;
  /// Every operator is a kernel of its own, which keeps what autograd says.
  bool is_eager = false;
  /// Its weights are the master ones, and are cast as they are used. Otherwise it has both.
  bool casts_weights = false;
  /// Of a gradient, beside master weights.
  double gradient_bytes = 2;
  /// Gradients have their memory all the time, and not only from the backward pass to the update.
  bool keeps_gradients = true;
  /// At the loss's peak.
  double logit_bytes = 8;
  bool fuses_loss = false;
  /// Selective recomputation drops every other product, and not the norms' and gates' results.
  bool recomputes_products = false;
  /// Beside what fused kernels keep, where we do not know its kernels.
  double activation_allowance = 1;
};

/// The typical one for a name that is not known.
const Framework& framework_named(std::string_view name);
std::vector<std::string_view> framework_names();
/// Plain PyTorch for a job with no framework.
const Framework& framework_of(const workload::Workload& workload, const Job& job);

/// Whether what it trains is in fp32, and PyTorch's autocast narrows it for each product.
bool autocasts(const workload::Workload& workload, const Job& job);
bool fuses_loss(const workload::Workload& workload, const Job& job);

/// Of the operation's instances, those that have adapters.
double adapted_share(const workload::Operation& operation, const Job& job);

}  // namespace gemmcast
