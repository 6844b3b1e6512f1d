#pragma once

namespace gemmcast::engines {

/// Where engines' schedulers differ. The values here are vLLM's.
struct Scheduling {
  /// Sequences decode in a step that has a prompt. Otherwise they wait for it.
  bool mixes_prompts = true;
  /// A request is admitted only with room for its whole answer. Otherwise the newest is preempted
  /// when the cache runs out, and is computed again.
  bool reserves_output = false;
  /// The next step is chosen while one runs, so a new request waits for one more.
  bool schedules_ahead = true;
  /// A pipeline has a microbatch on each stage. Otherwise its stages take turns.
  bool overlaps_stages = true;
};

}  // namespace gemmcast::engines
