#pragma once

#include "reading.hpp"

namespace gemmcast::importers {

inline const std::string kServerColumns =
    "model device engine engine_version weights kv_dtype tensor pipeline expert "
    "attention_data draft_tokens acceptance_rate input_tokens output_tokens input_spread "
    "output_spread batching concurrency rate arrivals requests ttft_ms tpot_ms output_tokens_per_s "
    "x_median_ttft_ms x_p99_ttft_ms x_p99_tpot_ms x_median_itl_ms x_duration_s "
    "x_offered_rate x_replicas x_speculation x_accept_length x_failed x_suspect";

/// From an engine's name for a method of quantisation, in lower case.
void set_weights(Reading& reading, const std::string& method);

/// `usual_engine` is for a run that names none, and may be empty.
/// `result` has the keys of vLLM's JSON.
void emit_server_result(Reading& reading, Cells result, std::string_view usual_engine);

}  // namespace gemmcast::importers
