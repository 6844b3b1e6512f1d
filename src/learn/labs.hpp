#pragma once

// Who measured is a random effect: each lab's habits are fitted, and then left behind.

#include <span>

#include "training.hpp"

namespace gemmcast::learn {

/// For each row, its lab's number. That is 0 where its habits cannot be told from its kernels':
/// with fewer than three labs, for kernels that few labs time, and under a named engine.
std::vector<std::uint32_t> number_labs(const Rows& rows);

/// As `screen`, but each row takes its lab's number, and different labs' rows are never merged.
Screened screen_by_lab(const Rows& rows, std::span<const std::uint32_t> labs);

/// Leaves the answer for a typical lab.
void forget_labs(Model& model, const Rows& rows);

/// Leaves out whole labs, a fifth of them at a time, and gives the model their ranges of error.
void try_new_labs(const Rows& rows, const TrainOptions& options, Model& model);

/// For each row, a weight such that a lab with many rows counts little more than one with few.
/// Empty where the rows are all one lab's.
std::vector<float> lab_weights(const Rows& rows, std::span<const std::size_t> chosen,
                               double evenness);

}  // namespace gemmcast::learn
