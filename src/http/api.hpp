#pragma once

#include <map>
#include <string>

#include "gemmcast/session.hpp"

namespace gemmcast::http {

struct ApiReply {
  int status = 200;
  std::string json;
};

/// Answers `/api/ROUTE` with the model and device files of `server`. See docs/explorer.md.
ApiReply answer_request(const Session& server, const std::string& route,
                        const std::multimap<std::string, std::string>& fields);

}  // namespace gemmcast::http
