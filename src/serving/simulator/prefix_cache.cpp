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

PrefixCache::Blocks::iterator PrefixCache::add(std::uint32_t hash) {
  if (m_spare_blocks.empty()) return m_blocks.try_emplace(hash).first;
  m_spare_blocks.back().key() = hash;
  const auto block = m_blocks.insert(std::move(m_spare_blocks.back())).position;
  m_spare_blocks.pop_back();
  return block;
}

std::size_t PrefixCache::pin(const Prefix& prefix) {
  std::size_t hits = 0;
  for (std::size_t at = 0; const std::uint32_t hash : prefix.hashes) {
    const auto found = m_blocks.find(hash ^ prefix.salt);
    const bool is_there = found != m_blocks.end();
    Block& block = (is_there ? found : add(hash ^ prefix.salt))->second;
    if (block.users++ == 0 && is_there)
      m_spare_places.splice(m_spare_places.end(), m_idle, block.place);
    if (hits == at++ && is_there) ++hits;
  }
  return hits;
}

void PrefixCache::release(const Prefix& prefix) {
  // A prompt's last block is of no use without those before it, so it goes first.
  for (std::size_t at = prefix.hashes.size(); at-- > 0;) {
    const std::uint32_t hash = prefix.hashes[at] ^ prefix.salt;
    Block& block = m_blocks.at(hash);
    if (--block.users > 0) continue;
    if (m_spare_places.empty()) m_spare_places.emplace_back();
    block.place = m_spare_places.begin();
    *block.place = hash;
    m_idle.splice(m_idle.end(), m_spare_places, block.place);
  }
}

void PrefixCache::evict_down_to(double idle_blocks) {
  while (!m_idle.empty() && static_cast<double>(m_idle.size()) > idle_blocks) {
    m_spare_blocks.push_back(m_blocks.extract(m_idle.front()));
    m_spare_places.splice(m_spare_places.end(), m_idle, m_idle.begin());
  }
}

}  // namespace gemmcast::simulator
