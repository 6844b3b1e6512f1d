#pragma once

// Which settings cannot affect an answer. A Listener hears of them, and names those that were
// given.

#include <set>

#include "gemmcast/session.hpp"
#include "learn/family.hpp"

namespace gemmcast::app {

/// The kinds of kernel that a request asks about.
class KernelKinds {
 public:
  void add(const Query& query);
  /// Of the settings of `predict`, but for those in `also_read`; and of a model that does not
  /// apply.
  void tell_unused(const Session& session, const std::set<std::string>& also_read = {}) const;

 private:
  std::vector<std::pair<const learn::Family*, std::shared_ptr<const Device>>> m_asked;
  std::set<const learn::Family*> m_families;
  bool m_has_gemm = false, m_has_cpu = false, m_computes = false;
};

void tell_unused(const Session& session, const TuneRequest& request, const TuneResult& result);
void tell_unused(const Listener& listener, const NetworkSettings& settings,
                 const workload::Workload& workload);
void tell_unused(const Session& session, const CompareRequest& request,
                 const CompareResult& result);
void tell_unused(const Listener& listener, const ServingRequest& request);
void tell_unused(const Listener& listener, const TrainingRequest& request);

}  // namespace gemmcast::app
