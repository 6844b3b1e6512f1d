#pragma once

#include <string_view>

namespace gemmcast::cli {

// These go to standard error, in colour only on a terminal and where NO_COLOR is not set.
void note(std::string_view message);
void warn(std::string_view message);
void report_error(std::string_view message);

/// Redrawn in place on a terminal, and else a line now and then.
void show_progress(double done_share, std::string_view count, double left_s);
/// Makes way for other text.
void clear_progress();

}  // namespace gemmcast::cli
