#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>
#include <vector>

namespace gemmcast::simulator {

/// A prompt's blocks. Equal hashes are equal prefixes only under one `salt`.
struct Prefix {
  std::span<const std::uint32_t> hashes{};
  std::uint32_t salt = 0;
};

/// The blocks of prompts that one attention group keeps. Running requests pin and share theirs. The
/// rest stay while there is room, and the least recently used goes first.
class PrefixCache {
 public:
  [[nodiscard]] std::size_t pinned_blocks() const { return m_blocks.size() - m_idle.size(); }
  /// Of the prompt's first blocks, those that are pinned already.
  [[nodiscard]] std::size_t shared_blocks(const Prefix& prefix) const;

  /// Gives the number of its first blocks that were there.
  std::size_t pin(const Prefix& prefix);
  void release(const Prefix& prefix);
  void evict_down_to(double idle_blocks);

 private:
  struct Block {
    std::size_t users = 0;
    /// Where it has none.
    std::list<std::uint32_t>::iterator place{};
  };

  using Blocks = std::unordered_map<std::uint32_t, Block>;

  Blocks::iterator add(std::uint32_t hash);

  Blocks m_blocks;
  /// The next to go is the first.
  std::list<std::uint32_t> m_idle;
  // Nodes are used again, as allocating them would be most of a replay's time.
  std::vector<Blocks::node_type> m_spare_blocks;
  std::list<std::uint32_t> m_spare_places;
};

}  // namespace gemmcast::simulator
