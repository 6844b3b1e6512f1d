#pragma once

#include <functional>

#include "measure/backend.hpp"
#include "nvml.hpp"
#include "runtime.hpp"

namespace gemmcast::cuda {

/// Times launches between two events. They are replayed from a graph, so that the host's launch
/// cost does not pass for device time.
class GraphLauncher final : public measure::Launcher {
 public:
  /// Puts one launch on the stream.
  using Enqueue = std::function<void(const measure::Operands&)>;
  using Facts = std::function<measure::KernelFacts()>;

  GraphLauncher(const Runtime& runtime, cudaStream_t stream, NvmlMeter& meter, Enqueue enqueue,
                Facts facts);

  void call(const measure::Operands& operands) override;
  void start(const measure::Rotation& rotation, std::size_t first_launch,
             std::size_t count) override;
  bool is_running() override { return m_runtime.query_stream(m_stream) == cudaErrorNotReady; }
  double finish_ms() override;
  [[nodiscard]] measure::KernelFacts facts() const override { return m_facts(); }
  measure::Company company() override { return std::max(m_company_at_start, m_meter.company()); }

 private:
  [[nodiscard]] Owned<cudaEvent_t> make_event() const;
  void capture(const measure::Rotation& rotation, std::size_t first_launch, std::size_t count);

  const Runtime& m_runtime;
  cudaStream_t m_stream;
  NvmlMeter& m_meter;
  Enqueue m_enqueue;
  Facts m_facts;
  measure::Company m_company_at_start;
  Owned<cudaEvent_t> m_start = make_event();
  Owned<cudaEvent_t> m_stop = make_event();
  Owned<cudaGraphExec_t> m_graph;
  measure::Operands m_graph_first;
  std::size_t m_graph_launches = 0;
};

}  // namespace gemmcast::cuda
