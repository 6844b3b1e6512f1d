#pragma once

// The built-in model holds GEMMs. Each other family has a part, which is read at its first use.

#include "learn/family.hpp"

namespace gemmcast {

/// The model that answers for the family: the built-in part, where this model began as the built-in
/// one and has learnt nothing of the family since.
const Model& model_for(const Model& model, const learn::Family& family);

/// Copies in what `model_for` gives, so that learning can add to it.
void take_in_built_in_part(Model& model, const learn::Family& family);

const JobModel& built_in_jobs();

/// The key of its range: the error in a limit's log energy ratio, over its foretold change.
inline constexpr std::string_view kSavingErrorKey = "power|saving";
double built_in_saving_error();

/// The family that a built-in file is of; null for that of jobs. Defined in model_format.cpp.
const learn::Family* family_of_file(std::string_view bytes);

}  // namespace gemmcast
