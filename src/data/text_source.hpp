#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct gzFile_s;

namespace gemmcast {

/// While one lives, its thread reads files without a byte-order mark in this encoding of iconv's,
/// and not as UTF-8.
class AssumedEncoding {
 public:
  explicit AssumedEncoding(const std::optional<std::string>& name);
  AssumedEncoding(const AssumedEncoding&) = delete;
  AssumedEncoding& operator=(const AssumedEncoding&) = delete;
  ~AssumedEncoding();

 private:
  std::string m_outer;
};

/// Lines of UTF-8 from a file that may be gzipped, and ends its lines in any way.
class TextSource {
 public:
  static constexpr std::size_t kMostLineBytes = std::size_t{1} << 20U;

  /// A file that starts so is the one binary kind that is let through.
  static constexpr std::string_view kDatabaseMark = "SQLite format 3";

  /// Hears of every 128 MiB that a file yields. Set it before any is read.
  static inline void (*on_progress)(const std::string& name, double bytes) = nullptr;

  /// `-` is standard input.
  explicit TextSource(const std::string& path);
  TextSource(std::string name, std::string text);

  /// As if the bytes were a file's, so that they are decoded.
  static std::unique_ptr<TextSource> of_bytes(std::string name, std::string bytes);

  /// Appends the next line, without its ending. False at the end of the text.
  bool append_line(std::string& line);
  /// At least `bytes` of what is still to be read, or all of it. Nothing is used up.
  std::string_view peek(std::size_t bytes);

  /// Some of what is left, as it is, until the next call. Empty at the end.
  std::string_view take_chunk();

  /// All that is left, with plain line endings. For files that are held whole: up to 64 MiB.
  std::string read_rest();

  [[nodiscard]] const std::string& name() const { return m_name; }
  /// Empty unless it is an ordinary file that is not packed.
  [[nodiscard]] std::string plain_path() const;

 private:
  std::string read_bytes();
  void start(std::string bytes);
  void decode(const std::string& bytes);
  bool refill();

  std::string m_name, m_path;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> m_file{nullptr, nullptr};
  /// An iconv_t; null for UTF-8.
  std::unique_ptr<void, int (*)(void*)> m_decoder{nullptr, nullptr};
  std::string m_undecoded;
  std::string m_text;
  std::size_t m_position = 0;
  double m_unpacked_bytes = 0;
  bool m_after_carriage_return = false;
};

}  // namespace gemmcast
