#include "group.hpp"

#include <algorithm>

namespace gemmcast::simulator {
namespace {

constexpr double kPageTokens = 16;

double length_of(const Sequence& sequence) { return sequence.input_tokens + sequence.generated; }

}  // namespace

Group::Group(const Pool& pool)
    : m_pool(pool),
      // Windows and recurrent states belong to a sequence, and not to its blocks.
      m_block_bytes((pool.sequence_bytes.at(0x1p21) - pool.sequence_bytes.at(0x1p20)) * 0x1p-20 *
                    pool.block_tokens) {}

double Group::used_bytes() const {
  return m_own_bytes + m_block_bytes * static_cast<double>(m_prefixes.pinned_blocks());
}

double Group::paged_bytes(double tokens) const {
  return m_pool.sequence_bytes.at(padded(tokens, kPageTokens));
}

/// A prompt's last step gives one token, and so does the step after a handover.
double Group::steps_left(const Sequence& sequence) const {
  if (m_pool.role == Role::prefill) return 0;
  const double steps =
      std::ceil((sequence.output_tokens - sequence.generated - 1) / m_pool.tokens_per_step);
  return m_pool.role == Role::decode ? steps + 1 : steps;
}

Group::Running Group::placed(const Sequence& sequence) const {
  const double steps = steps_left(sequence);
  const double blocks_bytes = m_block_bytes * static_cast<double>(sequence.prefix.hashes.size());
  const double first_bytes = paged_bytes(length_of(sequence));
  if (steps <= 0) return {sequence, steps, first_bytes - blocks_bytes};
  const double last_bytes = paged_bytes(sequence.input_tokens + sequence.output_tokens);
  if (m_pool.scheduling.reserves_output || m_pool.is_static)
    return {sequence, steps, last_bytes - blocks_bytes};
  return {sequence, steps, first_bytes - blocks_bytes, (last_bytes - first_bytes) / steps};
}

std::optional<Sequence> Group::preempt() {
  if (m_decoding.size() <= 1 || used_bytes() + m_growth_bytes <= m_pool.cache_bytes) return {};
  const auto newest = std::ranges::max_element(m_decoding, {}, &Turn::ordinal);
  const std::size_t slot = newest->slot;
  // It rises to the top of the heap, and is taken from there.
  newest->last_step = -1;
  std::push_heap(m_decoding.begin(), newest + 1);
  std::pop_heap(m_decoding.begin(), m_decoding.end());
  m_decoding.pop_back();
  const double steps = m_steps - m_slots[slot].first_step;
  Sequence sequence = stop_decoding(slot);
  sequence.generated = std::min(sequence.output_tokens - 1,
                                sequence.generated + std::floor(steps * m_pool.tokens_per_step));
  return sequence;
}

void Group::begin_step(Batch& batch) {
  batch = {};
  const double decoding = static_cast<double>(m_decoding.size());
  m_tokens_left =
      m_pool.is_static
          ? HUGE_VAL
          : m_pool.step_tokens - (m_pool.scheduling.mixes_prompts ? decoding * m_pool.queries : 0);
  for (Running& prompt : m_prompts) schedule_chunk(prompt, batch);
}

void Group::schedule_chunk(Running& prompt, Batch& batch) {
  const double tokens =
      std::min(m_tokens_left, length_of(prompt.sequence) - prompt.computed_tokens);
  if (tokens < 1) return;
  m_pool.times.add_chunk(batch, tokens, prompt.computed_tokens);
  prompt.computed_tokens += tokens;
  m_tokens_left -= tokens;
}

bool Group::has_room(const Running& running) const {
  const Sequence& sequence = running.sequence;
  if (size() == 0) return true;
  if (m_tokens_left < 1 || static_cast<double>(size()) >= m_pool.max_batch) return false;
  const double spare_blocks_bytes =
      m_pool.cache_bytes - used_bytes() - m_growth_bytes - running.bytes - running.growth_bytes;
  const auto holds = [&](std::size_t blocks) {
    return m_block_bytes * static_cast<double>(blocks) <= spare_blocks_bytes;
  };
  const std::size_t blocks = sequence.prefix.hashes.size();
  return holds(blocks) || holds(blocks - m_prefixes.shared_blocks(sequence.prefix));
}

double Group::admit(Running running, Batch& batch) {
  const Sequence& sequence = running.sequence;
  const double held_tokens =
      sequence.prefix.hashes.empty()
          ? std::floor(m_pool.prefix_hit_share * sequence.input_tokens)
          : m_pool.block_tokens * static_cast<double>(m_prefixes.pin(sequence.prefix));
  m_own_bytes += running.bytes;
  if (m_pool.role == Role::decode) {
    start_decoding(running);
    return 0;
  }
  // The last token is always computed, for its logits.
  const double hit_tokens = running.computed_tokens =
      std::min(held_tokens, sequence.input_tokens - 1);
  schedule_chunk(m_prompts.emplace_back(running), batch);
  return hit_tokens;
}

double Group::close_step(Batch& batch) {
  // A step is timed at the middle of such a stretch, over which its time is about linear.
  constexpr double kMostGrowth = 0.25, kLeastSteps = 64;
  if (m_block_bytes > 0)
    m_prefixes.evict_down_to((m_pool.cache_bytes - used_bytes()) / m_block_bytes);
  m_decodes = !m_decoding.empty() && (batch.chunks == 0 || m_pool.scheduling.mixes_prompts);
  if (m_decodes) {
    batch.decoding = static_cast<double>(m_decoding.size());
    batch.keys = m_keys;
  }
  if (batch.chunks > 0 || !m_prompts.empty()) return 1;
  if (!m_decodes) return HUGE_VAL;
  double steps = std::min(m_decoding.front().last_step - m_steps,
                          kLeastSteps + kMostGrowth * m_keys / batch.decoding);
  if (m_decoding.size() > 1 && m_growth_bytes > 0)
    steps = std::min(steps, (m_pool.cache_bytes - used_bytes()) / m_growth_bytes);
  return std::max(1.0, std::floor(steps));
}

void Group::start_decoding(Running running) {
  running.first_step = m_steps;
  m_keys += length_of(running.sequence);
  m_growth_bytes += running.growth_bytes;
  if (m_free_slots.empty()) {
    m_free_slots.push_back(m_slots.size());
    m_slots.emplace_back();
  }
  const std::size_t slot = m_free_slots.back();
  m_free_slots.pop_back();
  m_slots[slot] = running;
  if (!running.sequence.first_token_ms) m_handed_over.push_back(slot);
  m_decoding.push_back({m_steps + running.steps, running.sequence.ordinal, slot});
  std::push_heap(m_decoding.begin(), m_decoding.end());
}

Sequence Group::stop_decoding(std::size_t slot) {
  const Running& running = m_slots[slot];
  const double steps = m_steps - running.first_step;
  m_keys -= length_of(running.sequence) + steps * m_pool.tokens_per_step;
  m_growth_bytes -= running.growth_bytes;
  release(running, steps);
  m_free_slots.push_back(slot);
  return running.sequence;
}

void Group::release(const Running& running, double grown_steps) {
  m_own_bytes -= running.bytes + grown_steps * running.growth_bytes;
  m_prefixes.release(running.sequence.prefix);
}

double Group::finish_steps(double steps, double first_ms, std::vector<Sequence>& finished) {
  const double most_bytes = used_bytes() + (m_decodes ? steps * m_growth_bytes : 0);
  if (m_decodes) {
    for (const std::size_t slot : m_handed_over) m_slots[slot].sequence.first_token_ms = first_ms;
    m_handed_over.clear();
    m_steps += steps;
    m_keys += steps * m_pool.tokens_per_step * static_cast<double>(m_decoding.size());
    m_own_bytes += steps * m_growth_bytes;
    while (!m_decoding.empty() && m_decoding.front().last_step <= m_steps) {
      finished.push_back(stop_decoding(m_decoding.front().slot));
      std::pop_heap(m_decoding.begin(), m_decoding.end());
      m_decoding.pop_back();
    }
  }
  auto prompt = m_prompts.begin();
  for (; prompt != m_prompts.end() && prompt->computed_tokens >= length_of(prompt->sequence);
       ++prompt) {
    Sequence& sequence = prompt->sequence;
    if (m_pool.role == Role::both && !sequence.first_token_ms) sequence.first_token_ms = first_ms;
    if (prompt->steps > 0) {
      start_decoding(*prompt);
      continue;
    }
    release(*prompt, 0);
    finished.push_back(sequence);
  }
  m_prompts.erase(m_prompts.begin(), prompt);
  return most_bytes;
}

}  // namespace gemmcast::simulator
