#pragma once

// `tune`: see docs/tuning.md.

#include "gemmcast/prediction.hpp"
#include "gemmcast/settings.hpp"

namespace gemmcast {

namespace tune {

/// One configuration that could run a GEMM.
struct Candidate {
  /// For the `kernel` column: a family, or a kernel's full name.
  std::string label{};
  Kernel kernel{};
  /// Leading dimensions must be multiples of this many elements.
  int alignment = 1;
  /// What one would run without tuning. Gains are measured against the first such.
  bool is_default = false;
  /// The user gave the full name, so the code has its types, and a collective kernel's layout of C.
  bool is_as_named = false;

  /// Tells it from all others, as in `triton 128x128x32 stages=3 warps=4`.
  [[nodiscard]] std::string description() const;
};

/// What can run one GEMM, and why the rest cannot.
struct Space {
  std::vector<Candidate> candidates{};
  /// Each reason, with the number of configurations that it ruled out.
  std::vector<std::pair<std::string, std::size_t>> dropped{};

  /// Keeps the candidate if it can run the query's GEMM.
  void offer(const Query& query, Candidate candidate);
  void drop(const std::string& reason, std::size_t count = 1);
  /// Throws InputError with the reasons when there is no candidate.
  void require_any(const Query& query) const;
};

/// `edp` is energy times time.
enum class Objective : std::uint8_t { time, energy, edp };

struct Ranked {
  /// Among the candidates that were given.
  std::size_t index = 0;
  Prediction prediction{};
  /// No other candidate takes both less time and less energy.
  bool is_pareto = false;
};

/// A GEMM, and how often it runs.
struct Call {
  Query query{};
  double count = 1;
};

struct KernelSet {
  std::vector<Candidate> kernels;
  /// For each call: the kernel that serves it best, or none where none of them can run it.
  std::vector<std::optional<Ranked>> choices;
  /// The cost with every call on its own best candidate, over the cost with this set.
  double share_of_best = 0;
};

enum class Knob : std::uint8_t { power_limit, clock };

struct Setting {
  Query query{};
  Prediction prediction{};
  Tradeoff tradeoff{};
};

/// A nearby shape that runs better.
struct Advice {
  Gemm gemm{};
  Prediction prediction{};
  /// The old shape fits inside the new, so zeros can fill the rest. Otherwise work is left out.
  bool is_padding = true;
  /// With padding, the old time over the new, the padding's work included. Otherwise the ratio of
  /// the two rates.
  double gain = 1;
  /// Such as `pad n to 50304`.
  std::string change{};
  std::string reason{};
};

}  // namespace tune

struct TuneRequest {
  enum class Code : std::uint8_t { cutlass, profiler, cmake, triton };

  std::vector<Subject> subjects{};
  /// Its kernel may list several families, between commas.
  QuerySettings settings{};
  tune::Objective objective = tune::Objective::time;
  std::optional<int> top{}, cover{}, verify{};
  bool is_pareto_only = false;
  bool is_wide = false;
  std::optional<std::string> candidates{};
  std::optional<Code> emit{};

  // Each of these takes the place of a ranking.
  std::optional<tune::Knob> sweep{};
  std::vector<std::int64_t> sweep_values{};
  std::optional<double> max_slowdown_pct{};
  bool advises = false;
  bool studies_tiles = false;
};

struct RankedCandidate {
  tune::Candidate candidate{};
  tune::Ranked ranked{};
  double gain_over_default = 1;
  /// Measured, where it was verified.
  std::optional<double> runtime_ms{}, power_w{};
  std::string code{};
};

struct Ranking {
  Query query{};
  tune::Space space{};
  /// Best first.
  std::vector<RankedCandidate> entries{};
  /// What one would run without tuning.
  RankedCandidate usual{};
};

/// The request decides which members are filled.
struct TuneResult {
  std::vector<tune::Call> calls{};
  // One for each call.
  std::vector<Ranking> rankings{};
  std::vector<std::vector<tune::Setting>> sweeps{};
  std::vector<std::pair<Prediction, std::vector<tune::Advice>>> advice{};

  std::optional<tune::KernelSet> cover{};
  std::string code{};
  /// Says so where no measurement supports the order of the kernels; else empty.
  std::string caveat{};
};

}  // namespace gemmcast
