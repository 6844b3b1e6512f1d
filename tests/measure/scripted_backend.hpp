#pragma once

#include <cstring>
#include <functional>

#include "measure/sweep.hpp"
#include "reference.hpp"
#include "support.hpp"

namespace gemmcast::test {

using namespace measure;

/// A device whose time passes only when it works, and whose behaviour a test writes.
class ScriptedBackend final : public Backend, public Clock, public EnergyMeter {
 public:
  std::function<double()> launch_ms = [] { return 2.0; };
  std::function<void(const Gemm&, const std::byte*, const std::byte*, std::byte*)> kernel =
      multiply_plainly;
  std::function<SensorReading()> sensors = [] { return SensorReading{}; };
  std::function<std::vector<EnergyCounter>()> energy = [] { return std::vector<EnergyCounter>{}; };
  std::function<bool()> calm = [] { return true; };
  double host_cost_ms = 0.5;
  Company who_else = Company::alone;
  double time_s = 0;
  std::vector<Operands> timed_launches;
  std::vector<double> reading_times_s;
  std::vector<double> counter_times_s;
  std::vector<std::byte> memory;

  double now_s() override { return time_s; }
  std::vector<EnergyCounter> counters() override {
    time_s += 0.001;
    counter_times_s.push_back(time_s);
    return energy();
  }
  SensorReading poll() override {
    reading_times_s.push_back(time_s);
    return sensors();
  }
  [[nodiscard]] std::string absence() const override { return ""; }

  std::vector<Point> expand(const Query& query) override { return {{query, query.kernel.family}}; }
  std::vector<Query> all_kernels(const std::shared_ptr<const Device>& device) override {
    return {{{.dtype = Dtype::fp32}, device}};
  }
  [[nodiscard]] double expected_ms(const Query& query) const override {
    return 2 + query.gemm.operations() / 1e11;
  }
  std::size_t available_bytes() override { return std::size_t{1} << 28U; }
  bool reserve(std::size_t bytes) override {
    memory.resize(bytes);
    return true;
  }
  void fill(std::size_t offset, std::size_t bytes, std::span<const std::byte> pattern) override {
    for (std::size_t done = 0; done < bytes; done += pattern.size())
      std::memcpy(&memory.at(offset + done), pattern.data(),
                  std::min(pattern.size(), bytes - done));
  }
  void read(std::size_t offset, std::span<std::byte> bytes) override {
    std::memcpy(bytes.data(), &memory.at(offset), bytes.size());
  }
  std::unique_ptr<Launcher> prepare(const Query& query) override {
    return std::make_unique<ScriptedLauncher>(*this, query.gemm);
  }
  EnergyMeter& meter() override { return *this; }
  SystemDescription system() override { return {.device_name = "=scripted, \"odd\"\nname"}; }
  std::vector<std::string> cautions() override { return {}; }

 private:
  class ScriptedLauncher final : public Launcher {
   public:
    ScriptedLauncher(ScriptedBackend& backend, const Gemm& gemm)
        : m_backend(backend), m_gemm(gemm) {}

    void call(const Operands& at) override {
      std::byte* start = m_backend.memory.data();
      // Only the first result is ever looked at.
      if (!std::exchange(m_has_run, true))
        m_backend.kernel(m_gemm, start + at.a, start + at.b, start + at.c);
      m_backend.time_s += (m_backend.host_cost_ms + m_backend.launch_ms()) * 1e-3;
    }
    void start(const Rotation& rotation, std::size_t first, std::size_t count) override {
      m_batch_ms = m_backend.launch_ms() * static_cast<double>(count);
      m_end_s = m_backend.time_s + m_batch_ms * 1e-3;
      for (std::size_t launch = 0; launch < count; ++launch)
        m_backend.timed_launches.push_back(rotation.at(first + launch));
    }
    bool is_running() override { return m_backend.time_s < m_end_s; }
    double finish_ms() override {
      m_backend.time_s = std::max(m_backend.time_s, m_end_s) + m_backend.host_cost_ms * 1e-3;
      return m_batch_ms;
    }
    [[nodiscard]] KernelFacts facts() const override { return {}; }
    bool is_calm() override {
      if (m_backend.calm()) return true;
      m_backend.time_s += 0.001;
      return false;
    }
    Company company() override { return m_backend.who_else; }

   private:
    ScriptedBackend& m_backend;
    Gemm m_gemm;
    bool m_has_run = false;
    double m_batch_ms = 0;
    double m_end_s = 0;
  };
};

inline Point point_of(std::string_view shape, Regime regime = Regime::burst,
                      Dtype dtype = Dtype::fp32) {
  Point point{query_of(shape, "b200", dtype), "cublas"};
  point.query.regime = regime;
  return point;
}

class Scripted : public testing::Test {
 protected:
  ScriptedBackend backend;
  Protocol protocol{backend, backend, {}};
};

}  // namespace gemmcast::test
