#pragma once

// What the Python package calls. Nothing here touches a Python object, so all of it can run without
// the GIL.

#include <functional>
#include <mutex>
#include <span>

#include "gemmcast/session.hpp"
#include "measure/protocol.hpp"

namespace gemmcast::python {

/// Queries without their sizes.
struct Templates {
  std::vector<Query> queries;
  /// By query: its C is column-major, so m and n change places.
  std::vector<bool> is_mirrored;
};

/// Columns of equal length, or of one value for all rows.
struct Sizes {
  std::span<const std::int64_t> which, m, n, k, batch;
};

/// A Session that threads may share.
class Engine {
 public:
  static constexpr std::size_t kNumbers = 11;
  static constexpr std::size_t kLabels = 3;

  explicit Engine(Session session) : m_session(unheard(std::move(session))) {}

  /// A copy for one call.
  [[nodiscard]] Session session() const { return m_session; }
  [[nodiscard]] const Model& model() const { return m_session.model(); }
  /// Fills `kNumbers` and `kLabels` rows of `rows` values each. What is unknown is NaN.
  void predict(const Templates& templates, const Sizes& sizes, std::size_t rows, double* numbers,
               std::uint8_t* labels, const Listener& listener);

  /// One for each row of `variants`, a frame's distinct columns other than its sizes; or else one.
  Templates templates(const QuerySettings& settings, const std::optional<std::string>& variants,
                      const Listener& listener);

 private:
  /// A listener lives only as long as its call.
  static Session unheard(Session session) {
    session.options().listener = {};
    return session;
  }

  const Session m_session;
  /// It keeps the devices that it has read, by which the predictor knows its contexts.
  Session m_finder = m_session;
  std::mutex m_finder_mutex;
  std::optional<Predictor> m_predictor;
  std::mutex m_predictor_mutex;
};

/// Times `run(count)`, which makes that many calls and waits for them, under the measuring
/// protocol.
measure::PointResult time_calls(const std::function<void(std::size_t)>& run,
                                const std::string& device, Regime regime, double budget_s);

}  // namespace gemmcast::python
