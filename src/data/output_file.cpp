#include "output_file.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <utility>

#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

std::atomic<const char*> newest_draft = nullptr;

}  // namespace

OutputFile::OutputFile(std::string path) : m_path(std::move(path)) {
  namespace fs = std::filesystem;
  if (m_path == "-") return;
  static std::atomic<int> drafts{0};
  std::error_code ignored;
  // A pipe or a device must be written to, never replaced, and a link must keep pointing.
  if (!fs::exists(m_path, ignored) || fs::is_regular_file(m_path, ignored)) {
    if (fs::is_symlink(m_path, ignored)) m_path = fs::weakly_canonical(m_path, ignored);
    // Renaming would get past a file's own protection.
    if (fs::exists(m_path, ignored) && access(m_path.c_str(), W_OK) != 0) fail();
    m_draft = fmt::format("{}.{}-{}.part", m_path, getpid(), drafts++);
  }
  m_stream = m_draft.empty() ? std::fopen(m_path.c_str(), "w") : std::fopen(m_draft.c_str(), "wx");
  if (m_stream == nullptr) fail();
  if (m_draft.empty()) return;
  newest_draft = m_draft.c_str();
  // Before anything is written, so that a private file's contents are never open to others.
  if (struct stat old{}; stat(m_path.c_str(), &old) == 0) {
    const bool has_its_group = fchown(fileno(m_stream), old.st_uid, old.st_gid) == 0 ||
                               fchown(fileno(m_stream), -1, old.st_gid) == 0;
    fchmod(fileno(m_stream), old.st_mode & (has_its_group ? 0777U : 0707U));
  }
}

void OutputFile::remove_draft_on_signal() {
  if (const char* draft = newest_draft) unlink(draft);
}

const std::string& OutputFile::flushed_draft() {
  if (std::fflush(m_stream) != 0 || std::ferror(m_stream) != 0) fail();
  return m_draft;
}

OutputFile::~OutputFile() {
  if (m_stream != stdout) std::fclose(m_stream);
  if (!m_draft.empty()) std::remove(m_draft.c_str());
  newest_draft = nullptr;
}

void OutputFile::fail() const {
  throw OperationError(fmt::format("cannot write {}: {}", printable(m_path), std::strerror(errno)));
}

void OutputFile::keep() {
  if (flushed_draft().empty()) return;
  if (fsync(fileno(m_stream)) != 0 || std::rename(m_draft.c_str(), m_path.c_str()) != 0) fail();
  newest_draft = nullptr;
  m_draft.clear();
}

}  // namespace gemmcast
