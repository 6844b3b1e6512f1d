#pragma once

#include <cstdio>
#include <string>

namespace gemmcast {

/// A file that holds its old contents until `keep` is called, and the whole of the new after it.
/// `-` is standard output. Throws OperationError.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  [[nodiscard]] std::FILE* stream() const { return m_stream; }
  /// The path of what has been written so far. Empty where that went straight to its place.
  const std::string& flushed_draft();
  void keep();

  /// A signal handler may call it.
  static void remove_draft_on_signal();

 private:
  [[noreturn]] void fail() const;

  std::string m_path;
  std::string m_draft;
  std::FILE* m_stream = stdout;
};

}  // namespace gemmcast
