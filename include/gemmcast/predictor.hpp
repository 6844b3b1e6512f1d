#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "gemmcast/prediction.hpp"
#include "gemmcast/query.hpp"

namespace gemmcast {

struct Measurement;
/// All that was learnt. A Session trains, calibrates and opens them.
struct Model;

/// The model that is compiled into the library.
const Model& built_in_model();

/// The path holds either its old contents or the whole model, whatever goes wrong. Throws
/// OperationError.
void save_model(const Model& model, const std::string& path);

/// Answers queries from a model, which must outlive it. It remembers what queries have in common,
/// so keep one for many calls, and give each thread its own. Invalid queries throw InputError.
class Predictor {
 public:
  explicit Predictor(const Model& model);
  explicit Predictor(const Model&&) = delete;
  ~Predictor();
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;

  Prediction predict(const Query& query) { return explain(query).prediction; }
  Explanation explain(const Query& query);
  /// The same answers as one by one, several times quicker.
  std::vector<Prediction> predict(std::span<const Query> queries);
  /// Predicts each row's query. Only a paper model reads anything else of the row.
  std::vector<Prediction> predict(const std::vector<const Measurement*>& rows);

 private:
  class Context;

  Context& context_for(const Query& query);
  std::vector<Prediction> predict_all(const std::vector<const Query*>& queries);

  const Model& m_model;
  std::unordered_multimap<std::string, std::unique_ptr<Context>> m_contexts;
  Context* m_last_context = nullptr;
};

/// What a user should be told about a query that is answered all the same: operands that overflow
/// the device's memory, or a tile that seems not to fit.
std::vector<std::string> warnings_for(const Query& query);

struct Predicted {
  Query query{};
  Explanation explanation{};
};

}  // namespace gemmcast
