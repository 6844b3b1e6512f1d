#include "built_in.hpp"

#include <mutex>

#include "embedded.hpp"
#include "history.hpp"
#include "model_file.hpp"

namespace gemmcast {
namespace {

/// Empty for a family that has none. Null stands for jobs.
Model read_part(const learn::Family* family) {
  for (const std::string_view file : embedded::built_in_models()) {
    if (family_of_file(file) == family) return parse_model(file, "the built-in model");
  }
  return {};
}

const Model& built_in_part(const learn::Family& family) {
  static std::mutex mutex;
  static std::map<const learn::Family*, Model> parts;
  const std::lock_guard lock(mutex);
  const auto found = parts.find(&family);
  return found != parts.end() ? found->second : parts[&family] = read_part(&family);
}

bool has_learnt(const Model& model, const learn::Family& family) {
  const auto next = model.offsets.lower_bound(family.key_prefix());
  return next != model.offsets.end() && next->first.starts_with(family.key_prefix());
}

}  // namespace

const Model& built_in_model() {
  static const Model model = [] {
    Model gemms = read_part(&learn::family_of_scope(""));
    gemms.history = std::make_shared<const History>(History{.starts_from_built_in = true});
    return gemms;
  }();
  return model;
}

const JobModel& built_in_jobs() {
  static const JobModel jobs = [] {
    JobModel part = read_part(nullptr).jobs;
    part.starts_from_built_in = false;
    return part;
  }();
  return jobs;
}

double built_in_saving_error() {
  const auto range = built_in_jobs().error_ranges.find(kSavingErrorKey);
  // With no rows to say otherwise, no saving is sure.
  return range == built_in_jobs().error_ranges.end() ? 1 : range->second.high;
}

const Model& model_for(const Model& model, const learn::Family& family) {
  if (!model.history || !model.history->starts_from_built_in || has_learnt(model, family))
    return model;
  const Model& part = built_in_part(family);
  return part.offsets.empty() ? model : part;
}

void take_in_built_in_part(Model& model, const learn::Family& family) {
  const Model& part = model_for(model, family);
  if (&part == &model) return;
  model.offsets.insert(part.offsets.begin(), part.offsets.end());
  model.coverage.insert(part.coverage.begin(), part.coverage.end());
  model.error_ranges.insert(part.error_ranges.begin(), part.error_ranges.end());
  model.layers.insert(model.layers.end(), part.layers.begin(), part.layers.end());
}

}  // namespace gemmcast
