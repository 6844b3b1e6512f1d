#pragma once

#include "engine.hpp"

namespace gemmcast::engines {

/// A replica runs no more unless it is asked to, whatever its cache could hold.
inline constexpr double kMostBatch = 2048;

/// A replica before its limits are chosen, and the engine whose rules apply to it: the one that it
/// names, or else vLLM where that runs, and llama.cpp elsewhere.
std::pair<const Engine&, Replica> replica_of(const workload::Workload& workload,
                                             const Serving& serving, const Footprint& footprint);

/// Fills in the settings that the plan leaves to us, and says whether the engine then starts.
/// `activation_cost` is what the user's starts took beside weights and cache, over the rules'
/// figure. Throws InputError where the engine that it names cannot run on the device or in its
/// layout.
Start start_of(const workload::Workload& workload, const Serving& serving,
               const Footprint& footprint, double activation_cost);

/// From `0.11`, `v0.5.5.post3` or `1.3.0rc14`. Empty for such as `nightly`.
std::optional<Version> parse_version(std::string_view text);

/// The commands that start the option, and what they leave unsaid.
Launch launch_of(const workload::Workload& workload, const ServingOption& option);

}  // namespace gemmcast::engines
