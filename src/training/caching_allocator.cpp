#include "caching_allocator.h"

#include <algorithm>

namespace bench {

void CachingAllocator::play(const MemoryEvents& events) {
  for (const auto& [kind, once, buffer, bytes] : events) {
    if (kind == MemoryEvent::Kind::empty_cache) {
      empty_cache();
    } else if (kind == MemoryEvent::Kind::free) {
      release(block_of_[buffer]);
      allocated_bytes_ -= bytes;
    } else {
      if (buffer >= std::ssize(block_of_)) block_of_.resize(2 * buffer + 1);
      block_of_[buffer] = allocate(rounded_up(bytes, 512));
      allocated_bytes_ += bytes;
      peak_allocated_bytes_ = std::max(peak_allocated_bytes_, allocated_bytes_);
    }
  }
}

void CachingAllocator::empty_cache() {
  for (std::vector<int>& pool : free_) {
    std::erase_if(pool, [&](int block) {
      const bool whole = blocks_[block].before == kNone && blocks_[block].after == kNone;
      if (whole) reserved_bytes_ -= blocks_[block].bytes;
      return whole;
    });
  }
}

/// The smallest comes first, and then the lowest address. Later segments lie at lower ones.
std::vector<int>::iterator CachingAllocator::place_of(const Block& block) {
  return std::ranges::partition_point(free_[block.small], [&](int number) {
    const Block& other = blocks_[number];
    if (other.bytes != block.bytes) return other.bytes < block.bytes;
    return other.segment != block.segment ? other.segment > block.segment : other.offset < block.offset;
  });
}

int CachingAllocator::add(const Block& block) {
  if (unused_.empty()) {
    blocks_.push_back(block);
    return static_cast<int>(blocks_.size()) - 1;
  }
  const int number = unused_.back();
  unused_.pop_back();
  blocks_[number] = block;
  return number;
}

int CachingAllocator::allocate(double bytes) {
  Block fresh{.bytes = bytes, .offset = 0, .segment = segments_, .small = bytes <= kMebibyte};
  std::vector<int>& pool = free_[fresh.small];
  const auto fit = place_of(fresh);
  const bool cached = fit != pool.end();
  fresh.bytes = fresh.small || bytes >= 10 * kMebibyte ? rounded_up(bytes, 2 * kMebibyte) : 20 * kMebibyte;
  const int number = cached ? *fit : add(fresh);
  if (cached) {
    pool.erase(fit);
  } else {
    reserved_bytes_ += fresh.bytes;
    ++segments_;
  }
  blocks_[number].free = false;
  const Block whole = blocks_[number];
  if (whole.bytes - bytes <= (whole.small ? 0 : kMebibyte)) return number;

  const int rest =
      add({whole.bytes - bytes, whole.offset + bytes, whole.segment, number, whole.after, whole.small, true});
  blocks_[number].bytes = bytes;
  blocks_[number].after = rest;
  if (whole.after != kNone) blocks_[whole.after].before = rest;
  pool.insert(place_of(blocks_[rest]), rest);
  return number;
}

void CachingAllocator::release(int block) {
  std::vector<int>& pool = free_[blocks_[block].small];
  if (const int after = blocks_[block].after; after != kNone && blocks_[after].free) {
    pool.erase(place_of(blocks_[after]));
    merge_with_next(block);
  }
  if (const int before = blocks_[block].before; before != kNone && blocks_[before].free) {
    pool.erase(place_of(blocks_[before]));
    merge_with_next(before);
    block = before;
  }
  blocks_[block].free = true;
  pool.insert(place_of(blocks_[block]), block);
}

void CachingAllocator::merge_with_next(int block) {
  const Block& next = blocks_[unused_.emplace_back(blocks_[block].after)];
  blocks_[block].bytes += next.bytes;
  blocks_[block].after = next.after;
  if (next.after != kNone) blocks_[next.after].before = block;
}

}  // namespace bench
