#pragma once

// The columns of power, of the bill and of a sweep of limits, which all jobs share.

#include "gemmcast/error.hpp"
#include "records.hpp"
#include "report/page.hpp"

namespace gemmcast::app {

/// The limit and the clock that were asked for.
void add_board_settings(Record& record, const Cluster& cluster);
void add_gpu_power(Record& record, const std::optional<GpuPower>& power,
                   const std::string& prefix = "pred_");
/// Of a bill for that many GPUs, `copies` times over.
void add_bill(Record& record, const Bill& bill, double copies = 1);
void add_tradeoff(Record& record, const Tradeoff& tradeoff);

template <typename Answer>
Records limit_records(const std::vector<Limited<Answer>>& limits, const auto& record_of_answer) {
  Records records;
  for (const auto& [answer, tradeoff] : limits)
    add_tradeoff(records.emplace_back(record_of_answer(answer)), tradeoff);
  return records;
}

/// Throws InputError where there are none.
void require_limits(const auto& limits, const Device& device) {
  if (limits.empty()) throw InputError("no power limit can be set on " + device.name);
}

// The rest take one board's sweep, as `limit_records` gives it.

/// The columns `best_limit_*` and `least_energy_*`, which are empty where no limit surely saves.
void add_limit_advice(Record& record, std::span<const Record> sweep);
/// The same in sentences.
std::string limit_advice_text(std::span<const Record> sweep);
Table shown_limits(std::span<const Record> sweep, std::string name = "");
/// Adds the curve and its table, unless the sweep is empty.
void add_limits(report::Section& section, std::span<const Record> sweep);

}  // namespace gemmcast::app
