#include "output_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "gemmcast/core/error.hpp"
#include "gemmcast/core/text.hpp"

namespace gemmcast {

OutputFile::OutputFile(std::string path) : m_path(std::move(path)) {
  namespace fs = std::filesystem;
  if (m_path == "-") return;
  static std::atomic<int> drafts{0};
  std::error_code ignored;
  // A pipe or a device must be written to, never replaced, and a link must keep pointing.
  if (!fs::exists(m_path, ignored) || fs::is_regular_file(m_path, ignored)) {
    if (fs::is_symlink(m_path, ignored)) m_path = fs::weakly_canonical(m_path, ignored);
    m_draft = fmt::format("{}.{}-{}.part", m_path, getpid(), drafts++);
  }
  m_stream = m_draft.empty() ? std::fopen(m_path.c_str(), "w") : std::fopen(m_draft.c_str(), "wx");
  if (m_stream == nullptr) fail();
}

OutputFile::~OutputFile() {
  if (m_stream != stdout) std::fclose(m_stream);
  if (!m_draft.empty()) std::remove(m_draft.c_str());
}

void OutputFile::fail() const {
  throw OperationError(fmt::format("cannot write {}: {}", printable(m_path), std::strerror(errno)));
}

void OutputFile::keep() {
  if (std::fflush(m_stream) != 0 || std::ferror(m_stream) != 0) fail();
  if (m_draft.empty()) return;
  if (fsync(fileno(m_stream)) != 0 || std::rename(m_draft.c_str(), m_path.c_str()) != 0) fail();
  m_draft.clear();
}

}  // namespace gemmcast
