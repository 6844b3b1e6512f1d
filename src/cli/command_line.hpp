#pragma once

#include <memory>

#include "app/form.hpp"

namespace gemmcast::cli {

/// Null when help or the version was asked for, and has been printed. Throws InputError.
std::unique_ptr<app::Form> parse_command_line(const std::vector<std::string>& words);

std::string completion_script(app::CompletionRequest::Shell shell);

/// Serves until it is stopped, and first tells the address.
using Server = std::function<void(const Session&, const app::ServeRequest&,
                                  const std::function<void(const std::string&)>& tell)>;

/// The whole program. Gives its exit status.
int run(const std::vector<std::string>& words, const Server& serve);

}  // namespace gemmcast::cli
