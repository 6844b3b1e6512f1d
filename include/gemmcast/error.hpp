#pragma once

#include <stdexcept>

namespace gemmcast {

/// The arguments or the input are wrong. The program exits with status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The request is sound but could not be carried out (a full disk). The program exits with
/// status 1.
class OperationError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace gemmcast
