#include "server.hpp"

#include <fmt/format.h>
#include <httplib.h>

#include <csignal>

#include "api.hpp"
#include "connections.hpp"
#include "core/text.hpp"
#include "gemmcast/error.hpp"
#include "report/page.hpp"

namespace gemmcast::http {
namespace {

constexpr std::size_t kMostHeaderBytes = 16384;

/// A page elsewhere can point its own name at this machine, but cannot change the name that it
/// sends.
bool is_for_loopback(const httplib::Request& request) {
  std::string host = to_lower(request.get_header_value("Host"));
  const std::size_t colon = host.find_last_not_of("0123456789");
  if (colon != std::string::npos && host[colon] == ':') host.resize(colon);
  return request.get_header_value_count("Host") == 1 &&
         (host == "127.0.0.1" || host == "localhost" || host == "[::1]");
}

struct Objection {
  int status;
  const char* cause;
};

std::optional<Objection> objection_to(const httplib::Request& request) {
  if (!is_for_loopback(request)) return {{403, "the Host must be localhost or 127.0.0.1"}};
  // Another site may link to the explorer, but not put it to work unseen.
  if (request.path != "/" && request.get_header_value("Sec-Fetch-Site") == "cross-site")
    return {{403, "pages of other sites may not use the API"}};
  std::size_t bytes = request.target.size();
  for (const auto& [name, value] : request.headers) bytes += name.size() + value.size();
  if (bytes > kMostHeaderBytes) return {{431, "the headers are too large"}};
  const bool takes_body = request.method == "POST" &&
                          (request.path == "/api/serving" || request.path == "/api/training");
  if (request.has_header("Transfer-Encoding") || request.has_header("Content-Encoding") ||
      parse_number(request.get_header_value("Content-Length")) >
          (takes_body ? double{BoundedServer::kMostBodyBytes} : 0))
    return {{413, takes_body ? "a config may have up to 1 MiB" : "this request may have no body"}};
  if (request.method != "GET" && request.method != "HEAD" && !takes_body)
    return {{405, "only GET is served here"}};
  return std::nullopt;
}

/// Runs before any body is read.
httplib::Server::HandlerResponse screen_request(const httplib::Request& request,
                                                httplib::Response& response) {
  const std::optional<Objection> objection = objection_to(request);
  if (!objection) return httplib::Server::HandlerResponse::Unhandled;
  response.status = objection->status;
  response.set_content(fmt::format(R"({{"error":"{}","field":null}})", objection->cause),
                       "application/json");
  return httplib::Server::HandlerResponse::Handled;
}

}  // namespace

void serve(const Session& session, const app::ServeRequest& asked,
           const std::function<void(const std::string&)>& tell) {
  if (asked.port > 65535) throw InputError("--port must be from 0 to 65535");
  const std::string page = report::explorer_html();

  BoundedServer server;
  // The library's own choice, SO_REUSEPORT, would let two servers share the port in silence.
  server.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  server.set_default_headers({{"X-Content-Type-Options", "nosniff"},
                              {"X-Frame-Options", "DENY"},
                              {"Cache-Control", "no-store"}});
  server.set_pre_routing_handler(screen_request);
  server.Get("/", [&](const httplib::Request&, httplib::Response& response) {
    response.set_content(page, "text/html; charset=utf-8");
  });
  const auto answer = [&](const httplib::Request& request, httplib::Response& response) {
    httplib::Params fields = request.params;
    if (!request.body.empty()) fields.emplace("config", request.body);
    const ApiReply reply = answer_request(session, request.matches[1], fields);
    response.status = reply.status;
    response.set_content(reply.json, "application/json");
  };
  server.Get("/api/([a-z]{1,20})", answer);
  server.Post("/api/([a-z]{1,20})", answer);

  const int port = asked.port == 0 ? server.bind_to_any_port("127.0.0.1")
                   : server.bind_to_port("127.0.0.1", asked.port) ? asked.port
                                                                  : -1;
  if (port < 0)
    throw OperationError(fmt::format(
        "cannot listen on port {}, which may be in use: choose another --port, or 0 for any",
        asked.port));
  server.lengthen_queue();
  std::signal(SIGPIPE, SIG_IGN);
  tell(fmt::format("http://127.0.0.1:{}/", port));
  if (!server.listen_after_bind()) throw OperationError("the server stopped accepting connections");
}

}  // namespace gemmcast::http
