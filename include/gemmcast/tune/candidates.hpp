#pragma once

#include <string>
#include <vector>

#include "gemmcast/core/query.hpp"
#include "gemmcast/data/table_reader.hpp"

namespace gemmcast::tune {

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

struct SpaceOptions {
  /// Empty means the vendor library and every tunable family that the device has.
  std::vector<std::string> families{};
  /// Adds more of Triton's large tiles, of which no measurements are built in.
  bool is_wide = false;
  /// The user's own list, which takes the place of the built-in ones.
  std::vector<Candidate> own{};
};

/// A tile, stages or split that the query's kernel gives is held fixed. Throws InputError for a
/// family that has no built-in space.
Space space_for(const Query& query, const SpaceOptions& options = {});

/// Why the candidate cannot run the query's GEMM; empty when it can.
std::string why_not(const Query& query, const Candidate& candidate);

/// Whether its accumulators leave too few registers for the rest. `space_for` keeps such a
/// candidate only where there is no other.
bool spills_registers(const Query& query, const Candidate& candidate);

/// The candidate of a `kernel` label, which may be a full name.
Candidate candidate_named(std::string_view label);

/// Reads a table with the measurement file's kernel columns. `usual` fills what a row leaves out.
std::vector<Candidate> read_candidates(const std::string& path, const Query& usual);
std::vector<Candidate> read_candidates(TableReader& table, const Query& usual);

/// The query, run by the candidate.
Query with_candidate(const Query& query, const Candidate& candidate);

}  // namespace gemmcast::tune
