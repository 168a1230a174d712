// Tensors and autograd on sizes alone, to record what a step allocates and frees, and in which order.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>

#include "caching_allocator.h"

namespace bench {

class MemoryTape {
 public:
  /// Freed with its last copy, which must not outlive the tape.
  class Buffer {
   public:
    Buffer() = default;
    Buffer(const Buffer& other) : tape_(other.tape_), number_(other.number_) {
      if (tape_ != nullptr) ++tape_->buffers_[number_].copies;
    }
    Buffer& operator=(Buffer other) noexcept;
    ~Buffer() {
      if (tape_ != nullptr) tape_->drop(number_);
    }
    int64_t bytes() const { return tape_ != nullptr ? tape_->buffers_[number_].bytes : 0; }

   private:
    friend MemoryTape;
    MemoryTape* tape_ = nullptr;
    int number_ = 0;
  };

  struct Tensor {
    double values = 0;
    double value_bytes = 0;
    Buffer buffer;
    int node = -1;  // none if it needs no gradient

    double bytes() const { return values * value_bytes; }
    bool trains() const { return node >= 0; }
  };

  /// One thing that an operator's backward pass allocates.
  struct Allocation {
    enum class Kind {
      gradient,
      product,  // a gradient by cuBLAS. It is a view, to which autograd cannot add in place
      passed,   // a gradient that is the last tensor to come or be made, or a cast of it
      reused,   // a gradient in the place of the first saved tensor
      held,     // scratch, until the operator ends
      brief,    // scratch that is freed at once
    };
    Allocation(const Tensor& input, Kind how = Kind::gradient)
        : kind(how), bytes(input.bytes()), node(input.node) {}
    Allocation(double scratch_bytes, Kind how) : kind(how), bytes(scratch_bytes) {}

    Kind kind;
    double bytes;
    int node = -1;
  };

  explicit MemoryTape(double workspace_bytes) : workspace_bytes_(workspace_bytes) {}

  Buffer allocate(double bytes);
  Tensor make(double values, double value_bytes) {
    return {values, value_bytes, allocate(values * value_bytes)};
  }
  /// In the first step, and for good.
  void keep(double bytes);
  /// In the first step.
  void empty_cache() { events_.push_back({MemoryEvent::Kind::empty_cache, true}); }
  /// cuBLAS keeps a workspace for each thread from its first product on.
  void use_cublas();
  void start_autograd_thread() { threads_ = 2; }
  /// The events since the last call.
  MemoryEvents cut() { return std::exchange(events_, {}); }
  /// What has been allocated so far is freed only in the first step, if at all.
  void end_setup() { setup_buffers_ = std::ssize(buffers_); }

  /// A weight, whose gradient is left in `sum` or added to it.
  Tensor leaf(Tensor weight, Buffer& sum);
  /// Makes it an operator's output. Nothing is recorded unless an input trains.
  Tensor record(Tensor output, std::initializer_list<Allocation> backward,
                std::initializer_list<Tensor> saved = {});
  /// Makes it another output of the operator that was recorded last.
  Tensor record_beside(const Tensor& first, Tensor output);
  int nodes() const { return static_cast<int>(nodes_.size()); }
  /// Runs the backward pass of the nodes from `first` on, and forgets them.
  void backward(int first);
  /// Only forgets them. The gradients that wait for them go to the nodes that take their places.
  void rewind(int first);

  bool saves = true;      // what is recorded, for the backward pass
  bool allocates = true;  // or else tensors take no memory

 private:
  struct Counted {
    int64_t bytes;
    int copies;
  };
  struct Gradient {
    Buffer buffer;
    bool defined = false;
    bool is_view = false;
  };
  struct Node {
    size_t first_allocation, first_saved;
    Buffer* sum = nullptr;
    bool beside = false;  // its gradient is freed with that of the node before it
  };

  void drop(int buffer);
  int add_node(Buffer* sum = nullptr, bool beside = false);
  void add_gradient(int node, const Gradient& gradient);

  double workspace_bytes_;
  int threads_ = 1, workspaces_ = 0;
  int64_t setup_buffers_ = 0;
  MemoryEvents events_;
  std::vector<Counted> buffers_;
  std::vector<Node> nodes_;
  std::vector<Allocation> allocations_;
  std::vector<Buffer> saved_;
  std::vector<Gradient> gradients_;  // of each node's output
};

}  // namespace bench
