#include "memory_tape.h"

#include <algorithm>

namespace bench {

MemoryTape::Buffer& MemoryTape::Buffer::operator=(Buffer other) noexcept {
  std::swap(tape_, other.tape_);
  std::swap(number_, other.number_);
  return *this;
}

void MemoryTape::drop(int buffer) {
  if (--buffers_[buffer].copies == 0)
    events_.push_back({MemoryEvent::Kind::free, buffer < setup_buffers_, buffer, buffers_[buffer].bytes});
}

MemoryTape::Buffer MemoryTape::allocate(double bytes) {
  constexpr double kLeastBytes = 1 << 15;  // less is not worth the time
  Buffer buffer;
  if (bytes < kLeastBytes || !allocates) return buffer;
  buffer.tape_ = this;
  buffer.number_ = static_cast<int>(buffers_.size());
  buffers_.push_back({static_cast<int64_t>(std::min<double>(bytes, CachingAllocator::kMostBytes)), 1});
  events_.push_back({MemoryEvent::Kind::allocate, false, buffer.number_, buffer.bytes()});
  return buffer;
}

void MemoryTape::keep(double bytes) {
  Buffer buffer = allocate(bytes);
  if (std::exchange(buffer.tape_, nullptr) != nullptr) events_.back().once = true;
}

void MemoryTape::use_cublas() {
  for (; workspaces_ < threads_; ++workspaces_) keep(workspace_bytes_);
}

int MemoryTape::add_node(Buffer* sum, bool beside) {
  nodes_.push_back({allocations_.size(), saved_.size(), sum, beside});
  if (gradients_.size() < nodes_.size()) gradients_.emplace_back();
  return nodes() - 1;
}

MemoryTape::Tensor MemoryTape::leaf(Tensor weight, Buffer& sum) {
  weight.node = add_node(&sum);
  return weight;
}

MemoryTape::Tensor MemoryTape::record(Tensor output, std::initializer_list<Allocation> backward,
                                      std::initializer_list<Tensor> saved) {
  const bool trains = std::ranges::any_of(backward, [](const Allocation& one) { return one.node >= 0; });
  output.node = trains ? add_node() : -1;
  if (!trains) return output;
  for (const Allocation& one : backward) allocations_.push_back(one);
  for (const Tensor& one : saved) saved_.push_back(saves ? one.buffer : Buffer());
  return output;
}

MemoryTape::Tensor MemoryTape::record_beside(const Tensor& first, Tensor output) {
  output.node = first.trains() ? add_node(nullptr, /*beside=*/true) : -1;
  return output;
}

void MemoryTape::rewind(int first) {
  if (first == nodes()) return;
  while (allocations_.size() > nodes_[first].first_allocation) allocations_.pop_back();
  saved_.resize(nodes_[first].first_saved);
  nodes_.resize(first);
}

/// Autograd adds in place only to a tensor whose memory no other has.
void MemoryTape::add_gradient(int node, const Gradient& gradient) {
  Gradient& sum = gradients_[node];
  if (!sum.defined) {
    sum = {gradient.buffer, true, gradient.is_view};
  } else if (sum.is_view || (sum.buffer.tape_ != nullptr && buffers_[sum.buffer.number_].copies > 1)) {
    sum = {allocate(static_cast<double>(gradient.buffer.bytes())), true};
  }
}

void MemoryTape::backward(int first) {
  using enum Allocation::Kind;
  std::vector<Buffer> held_buffers;
  std::vector<std::pair<int, Gradient>> made;
  while (nodes() > first) {
    const Node node = nodes_.back();
    Gradient last = std::exchange(gradients_[nodes() - 1], {});
    if (node.sum != nullptr && node.sum->bytes() == 0) *node.sum = last.buffer;
    held_buffers.push_back(last.buffer);
    for (size_t i = node.first_allocation; i < allocations_.size(); ++i) {
      const auto [kind, bytes, input] = allocations_[i];
      if (kind == brief) allocate(bytes);
      if (kind == held ? bytes == 0 : input < 0) continue;
      if (kind == reused)
        last = {saved_[node.first_saved], true};
      else if (kind != passed || bytes != static_cast<double>(last.buffer.bytes()))
        last = {allocate(bytes), true, kind == product};
      if (kind == product) use_cublas();
      if (kind == held) held_buffers.push_back(last.buffer);
      if (kind != held) made.emplace_back(input, last);
    }
    last = {};
    rewind(nodes() - 1);
    if (!node.beside) held_buffers.clear();
    for (const auto& [input, one] : made) add_gradient(input, one);
    made.clear();
  }
}

}  // namespace bench
