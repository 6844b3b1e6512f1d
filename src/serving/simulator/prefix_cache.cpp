#include "prefix_cache.hpp"

namespace gemmcast::simulator {

std::size_t PrefixCache::shared_blocks(const Prefix& prefix) const {
  std::size_t shared = 0;
  for (const std::uint32_t hash : prefix.hashes) {
    const auto block = m_blocks.find(hash ^ prefix.salt);
    if (block == m_blocks.end() || block->second.users == 0) break;
    ++shared;
  }
  return shared;
}

std::size_t PrefixCache::pin(const Prefix& prefix) {
  std::size_t hits = 0;
  for (std::size_t at = 0; const std::uint32_t hash : prefix.hashes) {
    const auto [entry, is_new] = m_blocks.try_emplace(hash ^ prefix.salt);
    Block& block = entry->second;
    if (block.users++ == 0 && !is_new) m_idle.erase(block.place);
    if (hits == at++ && !is_new) ++hits;
  }
  return hits;
}

void PrefixCache::release(const Prefix& prefix) {
  // A prompt's last block is of no use without those before it, so it goes first.
  for (std::size_t at = prefix.hashes.size(); at-- > 0;) {
    const std::uint32_t hash = prefix.hashes[at] ^ prefix.salt;
    if (Block& block = m_blocks.at(hash); --block.users == 0)
      block.place = m_idle.insert(m_idle.end(), hash);
  }
}

void PrefixCache::evict_down_to(double idle_blocks) {
  for (; !m_idle.empty() && static_cast<double>(m_idle.size()) > idle_blocks; m_idle.pop_front())
    m_blocks.erase(m_idle.front());
}

}  // namespace gemmcast::simulator
