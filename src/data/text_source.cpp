#include "text_source.hpp"

#include <fmt/format.h>
#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <utility>

#include "core/text.hpp"
#include "gemmcast/error.hpp"

namespace gemmcast {
namespace {

constexpr unsigned kChunkBytes = 1U << 16U;

thread_local std::string assumed_encoding;

void refuse_other_than_text(std::string_view bytes, const std::string& name) {
  if (bytes.starts_with("PK\x03\x04"))
    throw InputError(fmt::format("{} is a workbook or zip archive: save it as CSV", name));
  if (bytes.starts_with("BZh9") || bytes.starts_with("\3757zXZ") ||
      bytes.starts_with("\x28\xB5\x2F\xFD"))
    throw InputError(
        fmt::format("{} is packed with bzip2, xz or zstd: unpack it, or use gzip", name));
  if (bytes.starts_with("PAR1"))
    throw InputError(
        fmt::format("{} is a Parquet file: convert it, as with "
                    "pandas.read_parquet(path).to_csv('rows.csv', index=False)",
                    name));
  if (bytes.starts_with("NVIDIA Tegra Profiler Report"))
    throw InputError(fmt::format(
        "{} is a report of Nsight Systems: convert it with nsys export --type sqlite", name));
  if (bytes.starts_with("GEMMCAST"))
    throw InputError(fmt::format("{} is a model file: pass it as --model", name));
}

}  // namespace

AssumedEncoding::AssumedEncoding(const std::optional<std::string>& name)
    : m_outer(std::exchange(assumed_encoding, name.value_or(assumed_encoding))) {}

AssumedEncoding::~AssumedEncoding() { assumed_encoding.swap(m_outer); }

TextSource::TextSource(const std::string& path)
    : m_name(path == "-" ? "standard input" : printable(path)), m_path(path == "-" ? "" : path) {
  m_file = {path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose};
  if (!m_file) throw InputError(fmt::format("cannot open {}: {}", m_name, std::strerror(errno)));
  start(read_bytes());
}

TextSource::TextSource(std::string name, std::string text)
    : m_name(std::move(name)), m_text(std::move(text)) {}

std::unique_ptr<TextSource> TextSource::of_bytes(std::string name, std::string bytes) {
  auto source = std::make_unique<TextSource>(std::move(name), "");
  source->start(std::move(bytes));
  return source;
}

std::string TextSource::read_bytes() {
  std::string bytes(kChunkBytes, '\0');
  const int count = gzread(m_file.get(), bytes.data(), kChunkBytes);
  int status = Z_OK;
  gzerror(m_file.get(), &status);
  if (status == Z_ERRNO) {
    throw InputError(fmt::format("cannot read {}: {}", m_name, std::strerror(errno)));
  }
  if (count < 0 || status != Z_OK) {
    throw InputError(fmt::format("{}: the gzip data is truncated or corrupt", m_name));
  }
  bytes.resize(static_cast<std::size_t>(count));
  m_unpacked_bytes += count;
  if (on_progress != nullptr && count > 0 && std::fmod(m_unpacked_bytes, 0x1p27) == 0)
    on_progress(m_name, m_unpacked_bytes);
  if (gzdirect(m_file.get()) == 0 && m_unpacked_bytes > 0x1p26) {
    // A log that repeats one long line packs about 300 to 1. A pipe does not say how much was read.
    const auto packed_bytes = static_cast<double>(gzoffset(m_file.get()));
    if ((packed_bytes > 0 && m_unpacked_bytes > 400 * packed_bytes) || m_unpacked_bytes > 0x1p36)
      throw InputError(
          fmt::format("{} unpacks to over 400 times its size, or to over 64 GiB: unpack it "
                      "yourself if that is right",
                      m_name));
  }
  return bytes;
}

void TextSource::start(std::string bytes) {
  refuse_other_than_text(bytes, m_name);
  std::string encoding = assumed_encoding;
  if (bytes.starts_with("\xEF\xBB\xBF")) {
    bytes.erase(0, 3);
    encoding.clear();
  } else if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    encoding = "UTF-16";
  }
  if (!encoding.empty()) {
    iconv_t decoder = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<std::intptr_t>(decoder) == -1)
      throw InputError(fmt::format("unknown encoding {}: 'iconv -l' lists them", quote(encoding)));
    m_decoder = {decoder, iconv_close};
  }
  decode(bytes);
  if (m_text.substr(0, 512).find('\0') != std::string::npos && !m_text.starts_with(kDatabaseMark))
    throw InputError(
        fmt::format("{} is a binary file, not text; for UTF-16 without a byte-order mark, pass "
                    "--encoding utf-16le",
                    m_name));
}

void TextSource::decode(const std::string& bytes) {
  m_text.erase(0, std::exchange(m_position, 0));
  (m_decoder ? m_undecoded : m_text) += bytes;
  if (!m_decoder) return;
  std::string text(4 * m_undecoded.size(), '\0');
  char* from = m_undecoded.data();
  char* to = text.data();
  std::size_t unread = m_undecoded.size();
  std::size_t room = text.size();
  // A character that the chunk cuts in two waits for the next one.
  if (iconv(m_decoder.get(), &from, &unread, &to, &room) == SIZE_MAX && errno != EINVAL)
    throw InputError(
        fmt::format("{} has bytes that its encoding does not allow: check --encoding", m_name));
  m_undecoded.erase(0, m_undecoded.size() - unread);
  m_text.append(text.data(), to);
}

bool TextSource::refill() {
  while (m_file && m_position == m_text.size()) {
    const std::string bytes = read_bytes();
    if (bytes.empty()) return false;
    decode(bytes);
  }
  return m_position < m_text.size();
}

std::string_view TextSource::peek(std::size_t bytes) {
  while (m_file && m_text.size() - m_position < bytes) {
    const std::string more = read_bytes();
    if (more.empty()) break;
    decode(more);
  }
  return std::string_view(m_text).substr(m_position);
}

std::string_view TextSource::take_chunk() {
  refill();
  return std::string_view(m_text).substr(std::exchange(m_position, m_text.size()));
}

std::string TextSource::plain_path() const {
  std::error_code ignored;
  return m_file && gzdirect(m_file.get()) == 1 && std::filesystem::is_regular_file(m_path, ignored)
             ? std::filesystem::absolute(m_path).string()
             : "";
}

std::string TextSource::read_rest() {
  constexpr std::size_t kMostBytes = std::size_t{64} << 20U;
  if (peek(kMostBytes + 1).size() > kMostBytes)
    throw InputError(
        fmt::format("{} is over 64 MiB, which is the most for a file of its kind", m_name));
  std::string text;
  for (const char letter : peek(0)) {
    const bool follows_return = std::exchange(m_after_carriage_return, letter == '\r');
    if (letter != '\n' || !follows_return) text += letter == '\r' ? '\n' : letter;
  }
  m_position = m_text.size();
  return text;
}

bool TextSource::append_line(std::string& line) {
  bool found_text = false;
  while (refill()) {
    if (std::exchange(m_after_carriage_return, false) && m_text[m_position] == '\n') {
      ++m_position;
      continue;
    }
    const auto first = m_text.cbegin() + static_cast<std::ptrdiff_t>(m_position);
    const auto end = std::find_if(first, m_text.cend(),
                                  [](char letter) { return letter == '\n' || letter == '\r'; });
    line.append(first, end);
    if (line.size() > kMostLineBytes) {
      throw InputError(
          fmt::format("{}: a line is longer than 1 MiB, or a quote is never closed", m_name));
    }
    found_text = true;
    m_position = static_cast<std::size_t>(end - m_text.cbegin());
    if (end != m_text.cend()) {
      m_after_carriage_return = *end == '\r';
      ++m_position;
      return true;
    }
  }
  return found_text;
}

}  // namespace gemmcast
