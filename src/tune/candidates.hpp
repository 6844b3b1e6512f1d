#pragma once

#include <string>
#include <vector>

#include "data/table_reader.hpp"
#include "gemmcast/query.hpp"
#include "gemmcast/tuning.hpp"

namespace gemmcast::tune {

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
