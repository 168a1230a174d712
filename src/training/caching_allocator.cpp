#include "caching_allocator.h"

#include <algorithm>
#include <bit>

namespace bench {
namespace {

constexpr int64_t kMostSmallBytes = 1 << 20;

int64_t in_whole(int64_t unit, int64_t bytes) { return (bytes + unit - 1) / unit * unit; }
size_t bits_in(int64_t bytes) { return std::bit_width(static_cast<uint64_t>(bytes)); }

}  // namespace

void CachingAllocator::play(const MemoryEvents& events) {
  for (const auto& [kind, once, buffer, bytes] : events) {
    if (kind == MemoryEvent::Kind::empty_cache) {
      empty_cache();
    } else if (kind == MemoryEvent::Kind::free) {
      release(block_of_[buffer]);
    } else {
      if (buffer >= std::ssize(block_of_)) block_of_.resize(2 * buffer + 1);
      block_of_[buffer] = allocate(in_whole(512, bytes));
    }
  }
}

void CachingAllocator::empty_cache() {
  empty_bytes_ = 0;
  for (auto& pool : free_) {
    for (std::vector<int>& list : pool) {
      std::erase_if(list, [&](int block) {
        const bool whole = blocks_[block].before == kNone && blocks_[block].after == kNone;
        if (whole) reserved_bytes_ -= blocks_[block].bytes;
        return whole;
      });
    }
  }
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

/// Of two that fit, the smaller is better, and then the one at the lower address.
void CachingAllocator::set_free(int block, bool free) {
  Block& one = blocks_[block];
  one.free = free;
  if (one.before == kNone && one.after == kNone) empty_bytes_ += free ? one.bytes : -one.bytes;
  std::vector<int>& list = free_[one.small][bits_in(one.bytes)];
  if (!free && list.back() == block) return list.pop_back();
  const auto place = std::ranges::partition_point(list, [&](int other) {
    return std::pair(blocks_[other].bytes, blocks_[other].address) > std::pair(one.bytes, one.address);
  });
  free ? list.insert(place, block) : list.erase(place);
}

int CachingAllocator::allocate(int64_t bytes) {
  const bool small = bytes <= kMostSmallBytes;
  const auto fits = [&](int block) { return blocks_[block].bytes >= bytes; };
  int number = kNone;
  for (size_t bits = bits_in(bytes); bits < free_[small].size() && number == kNone; ++bits) {
    const std::vector<int>& list = free_[small][bits];
    if (list.empty() || !fits(list.front())) continue;
    number = fits(list.back()) ? list.back() : std::ranges::partition_point(list, fits)[-1];
    set_free(number, false);
  }
  if (number == kNone) {
    const int64_t segment = small || bytes >= 10 << 20 ? in_whole(2 << 20, bytes) : 20 << 20;
    reserved_bytes_ += segment;
    peak_held_bytes_ = std::max(peak_held_bytes_, reserved_bytes_ - empty_bytes_);
    lowest_address_ -= segment;
    number = add({segment, lowest_address_, small});
  }
  const Block whole = blocks_[number];
  if (whole.bytes - bytes <= (small ? 0 : kMostSmallBytes)) return number;

  const int rest = add({whole.bytes - bytes, whole.address + bytes, small, number, whole.after});
  blocks_[number].bytes = bytes;
  blocks_[number].after = rest;
  if (whole.after != kNone) blocks_[whole.after].before = rest;
  set_free(rest, true);
  return number;
}

void CachingAllocator::release(int block) {
  const auto take_if_free = [&](int other) {
    if (other == kNone || !blocks_[other].free) return false;
    set_free(other, false);
    return true;
  };
  if (take_if_free(blocks_[block].after)) merge_with_next(block);
  const int first = take_if_free(blocks_[block].before) ? blocks_[block].before : block;
  if (first != block) merge_with_next(first);
  set_free(first, true);
}

void CachingAllocator::merge_with_next(int block) {
  const Block& next = blocks_[unused_.emplace_back(blocks_[block].after)];
  blocks_[block].bytes += next.bytes;
  blocks_[block].after = next.after;
  if (next.after != kNone) blocks_[next.after].before = block;
}

}  // namespace bench
