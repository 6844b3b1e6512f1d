#pragma once

#include "learn/training.hpp"

namespace gemmcast {

/// How a model came to be, so that it can be made again from a newer base.
struct History {
  struct Fit {
    bool is_calibration = false;
    bool calibrates_intervals = true;
    std::uint64_t seed = 0;
    /// Compressed, as they are needed only to fit again.
    std::string packed_rows{};
  };

  /// Otherwise it starts from the physical model alone.
  bool starts_from_built_in = false;
  std::vector<Fit> fits{};
};

/// The history of what is fitted to these rows, from `base` or from nothing. Null where the base
/// has learnt from rows that it does not hold.
std::shared_ptr<const History> history_after(const Model* base, const Rows& rows,
                                             const TrainOptions& options);

/// How many of `held`'s distinct rows are not among `next`'s.
std::size_t rows_lacking(const History& held, const History& next);

/// Takes out the rows that it holds, and says how many.
std::size_t erase_held(std::vector<Measurement>& rows, const History& history);

/// How many of a model file's rows and runs `next` lacks. It fits nothing. Empty for a file that
/// has learnt from rows which it does not hold. Throws InputError.
std::optional<std::size_t> rows_lost(std::string_view bytes, std::string_view name,
                                     const Model& next);

/// `devices` are those of its rows that the catalogue may lack. Throws InputError.
Model fit_again(const History& history, const std::vector<DeviceFields>& devices);

}  // namespace gemmcast
