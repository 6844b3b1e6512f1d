#pragma once

// What the commands share.

#include "data/device_facts.hpp"
#include "data/measurement_file.hpp"
#include "gemmcast/session.hpp"
#include "importers/import.hpp"
#include "learn/model.hpp"

namespace gemmcast::app {

/// What the settings stand for, with a query that lacks only a GEMM's sizes.
ReadOptions read_options(const QuerySettings& settings, Session& session);

void apply(const GemmConditions& conditions, Query& query);
/// Throws InputError for a GEMM that none of our own kernels computes.
void require_plain(const Gemm& gemm, std::string_view action);

/// Whether a word that could be a shape or a name is a file instead.
bool names_a_file(const std::string& word);

importers::ForeignFile open_table(const TableSource& source);

importers::ImportOptions import_options(const ReadOptions& options, const PowerWindow& window);

/// The path, where the subject is a file that the session may read.
std::optional<std::string> file_of(const Subject& subject, const Session& session);
/// Throws InputError for a word that is no shape.
Gemm shape_of(const Subject& subject);

/// The defaults with these sizes. Throws InputError if that is not valid.
Query query_for(const Gemm& sizes, const ReadOptions& options);

/// For a command that takes GEMMs alone: whether the row is of another operation, which is said
/// once.
bool skips_other_operation(const TableReader& table, const ReadOptions& options, bool& was_told);

/// `45s`, `4m10s` or `2h05m`.
std::string duration_text(double seconds);

}  // namespace gemmcast::app
