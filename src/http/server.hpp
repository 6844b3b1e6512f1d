#pragma once

#include "app/form.hpp"
#include "gemmcast/session.hpp"

namespace gemmcast::http {

/// Listens on this machine alone, tells its address, and serves until the process is stopped.
void serve(const Session& session, const app::ServeRequest& request,
           const std::function<void(const std::string&)>& tell);

}  // namespace gemmcast::http
