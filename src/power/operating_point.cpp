#include "operating_point.hpp"

#include "draw.hpp"

namespace gemmcast::power {
namespace {

// From the published idle power of the A100 and the H100 against their clocks.
constexpr double kLeakageShare = 0.5;
// Graphics chips go up to about 1.05 V, and those with HBM to 0.92.
constexpr double kGddrTopVoltage = 1.14;
// Drivers go down to 210 or 345 MHz.
constexpr double kLeastClockShare = 0.13;
// A controller holds the peaks, so the mean stays a little under the limit.
constexpr double kHeldShare = 0.97;

class JobOnBoard {
 public:
  JobOnBoard(const Board& board, const Constants& constants,
             const std::function<Activity(const Slowdown&)>& activity_at)
      : m_device(*board.device),
        m_constants(constants),
        m_activity_at(activity_at),
        m_gain(constants.power_gain * board.kernel_gain) {}

  [[nodiscard]] double free_mhz() const { return m_device.boost_mhz * m_device.boost_headroom; }

  /// Against the free clock.
  [[nodiscard]] Slowdown slowdown_at(double clock_mhz) const {
    return {free_mhz() / clock_mhz, stream_cost(clock_mhz) / stream_cost(free_mhz())};
  }

  [[nodiscard]] Activity activity_at(double clock_mhz) const {
    return m_activity_at(slowdown_at(clock_mhz));
  }

  [[nodiscard]] double power_w(double clock_mhz, const Activity& activity) const {
    const Constants& c = m_constants;
    const bool is_gddr = m_chip.has_gddr;
    const double top = is_gddr ? kGddrTopVoltage : 1;
    const double mj_per_ms_mhz = 1e-3 * m_gain * m_standard_sms;
    const Draw draw{
        .rest_w = m_device.idle_w * (is_gddr ? c.gddr_rest_share : c.hbm_rest_share),
        .leakage_share = kLeakageShare,
        .awake_w_per_mhz = c.awake_nj_per_cycle * mj_per_ms_mhz,
        .core_energy_mj = m_gain * c.math_share * activity.math_mj +
                          c.busy_nj_per_cycle * mj_per_ms_mhz * clock_mhz * activity.filled_ms,
        .dram_energy_mj =
            1e-9 * m_gain * activity.bytes * (is_gddr ? c.gddr_pj_per_byte : c.hbm_pj_per_byte)};
    return draw.power_w({c.voltage_knee, top * c.lowest_voltage, top, 0.5}, m_chip.top_clock_mhz,
                        clock_mhz, activity.span_ms);
  }

  [[nodiscard]] ClockedPower busy_at(double clock_mhz) const {
    return {clock_mhz, power_w(clock_mhz, activity_at(clock_mhz))};
  }

  [[nodiscard]] double clock_within(double limit_w, const ClockedPower& wanted) const {
    if (wanted.power_w <= kHeldShare * limit_w) return wanted.clock_mhz;
    const double least_mhz = std::min(wanted.clock_mhz, kLeastClockShare * m_chip.top_clock_mhz);
    return power::clock_within(kHeldShare * limit_w, busy_at(least_mhz), wanted,
                               [this](double clock_mhz) { return busy_at(clock_mhz).power_w; });
  }

 private:
  /// Bytes cross the chip at its clock, so below the knee even memory-bound work follows that.
  [[nodiscard]] double stream_cost(double clock_mhz) const {
    const double ratio = m_constants.stream_knee * m_chip.top_clock_mhz / clock_mhz;
    return std::cbrt(1 + ratio * ratio * ratio);
  }

  const Device& m_device;
  const Architecture& m_chip = m_device.architecture;
  const Constants& m_constants;
  const std::function<Activity(const Slowdown&)>& m_activity_at;
  double m_gain;
  /// As many as would draw the same, at 7 nm and with a V100's tensor cores.
  double m_standard_sms =
      m_device.sm_count * std::pow(m_chip.process_nm / 7, 0.2) *
      std::pow(std::max(1.0, m_chip.tensor_fp16_ops_per_sm_cycle.value_or(0) / 1024), 0.25);
};

}  // namespace

OperatingPoint operating_point(const Board& board, const Constants& constants,
                               const std::function<Activity(const Slowdown&)>& activity_at) {
  const JobOnBoard job(board, constants, activity_at);
  const double own_limit_w = board.device->tdp_w, limit_w = board.limit_w.value_or(own_limit_w);
  const ClockedPower free = job.busy_at(job.free_mhz());
  const ClockedPower wanted = board.clock_mhz ? job.busy_at(*board.clock_mhz) : free;
  // Times are learnt at the board's own limit, so whatever that costs is in them already.
  const double usual_mhz = job.clock_within(own_limit_w, free);
  const double clock_mhz =
      board.limit_w || board.clock_mhz ? job.clock_within(limit_w, wanted) : usual_mhz;
  const Slowdown asked = job.slowdown_at(clock_mhz), usual = job.slowdown_at(usual_mhz);

  const Activity activity = job.activity_at(clock_mhz);
  const double busy_w = job.power_w(clock_mhz, activity);
  // A GPU that waits keeps its clock up.
  const double waiting_w = std::min(busy_w, job.power_w(wanted.clock_mhz, {.span_ms = 1}));
  const double mean_w = std::lerp(waiting_w, busy_w, activity.duty);
  // The error is in what the job would draw with no limit. At a limit, meters read from a tenth
  // under it to 2% over.
  const double wanted_w = std::lerp(waiting_w, wanted.power_w, activity.duty);
  const double most_w = std::max(1.02 * limit_w, busy_w / kHeldShare);
  return {{asked.core / usual.core, asked.stream / usual.stream},
          {mean_w,
           {std::min(0.9 * mean_w, wanted_w * std::exp(constants.log_error.low)),
            std::min(most_w, wanted_w * std::exp(constants.log_error.high))},
           clock_mhz}};
}

}  // namespace gemmcast::power
