#pragma once

#include "gemmcast/app/session.hpp"

namespace gemmcast::http {

/// Listens on this machine alone, tells its address, and serves until the process is stopped.
void serve(const Session& session, const ServeRequest& request,
           const std::function<void(const std::string&)>& tell);

}  // namespace gemmcast::http
