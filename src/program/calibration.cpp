#include "calibration.hpp"

#include "learn/statistics.hpp"
#include "learn/trust.hpp"
#include "store/built_in.hpp"

namespace gemmcast {

Standing standing_of(const Program& program, const Job& job) {
  const auto doublings = [](double size) { return static_cast<float>(std::log2(1 + size)); };
  return {program.software,
          job.cluster.device,
          program.basis,
          program.least_ms * program.microbatches / program.stages,
          {{doublings(program.memory.weights_bytes), doublings(program.operations),
            doublings(real(job.layout.gpus))}},
          job.cluster.power_limit_w || job.cluster.clock_mhz};
}

Calibration::Calibration(const JobModel& model, const Standing& like)
    : m_overheads(overheads_of(model, like.software, *like.device)),
      m_labs(
          learn::LabRanges::of((model.starts_from_built_in ? built_in_jobs() : model).error_ranges,
                               like.pool(), like.kinship())) {
  const std::string scope = scopes_of(like.software, *like.device).back();
  const auto range = model.error_ranges.find(scope);
  const auto runs = model.coverage.find(scope);
  if (range != model.error_ranges.end() && runs != model.coverage.end())
    m_own.emplace(range->second, runs->second);
  // The user's own range, where they have metered enough runs on this board, beats the labs'.
  const std::array power_scopes = power_scopes_of(*like.device);
  for (const auto& [ranges, key] :
       {std::pair{&(model.starts_from_built_in ? built_in_jobs() : model).error_ranges,
                  power_scopes[0]},
        {&model.error_ranges, power_scopes[1]}}) {
    if (ranges->contains(key)) m_overheads.power.log_error = ranges->at(key);
  }
  if (built_in_jobs().coverage.contains(power_scopes[1]) || like.device->is_cpu())
    m_power_basis = Basis::extrapolated;
  if (model.starts_from_built_in && model.coverage.contains(power_scopes[1]))
    m_power_basis = Basis::calibrated;
}

Interval Calibration::interval_ms(const Standing& standing, double time_ms,
                                  double remoteness) const {
  // So many doublings from a user's runs, they say no more than another lab's.
  constexpr double kReach = 2;
  Interval range = m_labs ? m_labs->runtime(standing.limit_share(time_ms), remoteness)
                          : learn::assumed_error_range(Basis::specification);
  if (m_own) {
    range = learn::between(m_own->first, learn::wider(range, m_own->first),
                           remoteness + m_own->second.size_distance(standing.position) / kReach);
  }
  return {std::clamp(standing.least_ms, time_ms * std::exp(range.low), time_ms),
          time_ms * std::exp(range.high)};
}

}  // namespace gemmcast
