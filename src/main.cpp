#include "cli/command_line.hpp"
#include "http/server.hpp"

int main(int argc, char** argv) {
  return gemmcast::cli::run({argv + 1, argv + argc}, gemmcast::http::serve);
}
