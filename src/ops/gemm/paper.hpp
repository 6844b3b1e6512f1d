#pragma once

// The method of Liu and Halim, arXiv 2411.16954, as its code has it. See docs/commands.md.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "learn/model.hpp"

namespace gemmcast {

std::span<const std::string_view> paper_feature_names();

/// The paper's preparation: where rows come from its log, power is the reading taken after the
/// run, time and power are clipped to their 1st and 99th percentiles, and rows without that
/// reading are dropped.
std::vector<Measurement> paper_rows(std::vector<Measurement> rows);

/// A target's 1st and 99th percentiles, to which the paper clips it. Empty if no row has it.
std::optional<Interval> paper_clip_range(const Rows& rows, Target target);

/// 100 trees of depth 6 for each target that the rows have.
Model fit_paper_model(const Rows& rows, std::uint64_t seed, int threads);

/// Replaces the values of each prediction with the paper's, which have no interval or bound.
void answer_as_paper(const PaperModel& model, const Rows& rows,
                     std::vector<Prediction>& predictions);

}  // namespace gemmcast
