// As torch.utils.checkpoint does with use_reentrant=False, a block builds its usual graph but leaves the
// saved tensors out of it. So the same kernels run in the same order, and the gradients are the same bit for
// bit.
#include <torch/csrc/autograd/engine.h>

#include "adaptations.h"
#include "bench/training/layers.h"
#include "on_backward.h"
#include "ops/save_handler.h"
#include "ops/torch_settings.h"

namespace bench {
namespace {

using torch::autograd::SavedVariableHooks;

/// LibTorch asks its engine for the hooks of each saved tensor, and its own has none.
struct HookedEngine : torch::autograd::Engine {
  std::unique_ptr<SavedVariableHooks> get_default_saved_variable_hooks() override {
    return ops::save_handler != nullptr ? ops::save_handler->new_hooks() : nullptr;
  }
};

// Before any backward pass, since only the first engine to run one gets threads for the GPUs.
[[maybe_unused]] const bool kEngineIsHooked = [] {
  torch::autograd::set_default_engine_stub([]() -> torch::autograd::Engine& {
    static HookedEngine engine;
    return engine;
  });
  return true;
}();

/// One call of a block, from its forward pass until its backward pass begins.
class BlockCheckpoint : public ops::SaveHandler {
 public:
  BlockCheckpoint(Blocks::Call block, Device& device)
      : block_(std::move(block)), device_(device), rewind_draws_(device.save_draws()) {}

  ops::Tensors forward() {
    const Scoped<ops::SaveHandler*> handling(ops::save_handler, this);
    return block_();
  }

  /// Fills the slots, stopping at the last of them, and lets go of the block's inputs.
  void recompute() {
    const Blocks::Call block = std::exchange(block_, nullptr);
    if (slots_.empty()) return;
    const Step resume_draws = device_.save_draws();
    rewind_draws_();
    filled_ = 0;
    try {
      const torch::AutoGradMode gradients(true);
      const Autocast autocast(device_.handle().type(), autocast_);
      const Scoped<Watcher*> unwatched(active_watcher, nullptr);
      const Scoped<ops::SaveHandler*> handling(ops::save_handler, this);
      block();
      throw std::logic_error("a block saved fewer tensors when it was recomputed");
    } catch (const AllFilled&) {
      resume_draws();
    }
  }

  std::unique_ptr<SavedVariableHooks> new_hooks() override { return std::make_unique<Hooks>(*this); }
  std::optional<int64_t> still_needed() const override {
    return filled_ ? std::optional(std::ssize(slots_) - *filled_) : std::nullopt;
  }

 private:
  struct AllFilled {};

  /// Autograd owns it, and frees it once the tensor has been used.
  struct Slot {
    at::DimVector sizes;
    Tensor tensor;
  };

  struct Hooks : SavedVariableHooks {
    explicit Hooks(BlockCheckpoint& owner) : checkpoint(owner) {}
    void call_pack_hook(const Tensor& tensor) override { slot = checkpoint.save(tensor); }
    Tensor call_unpack_hook() override {
      TORCH_CHECK(slot->tensor.defined(), "a gradient reached a block other than through its outputs");
      return slot->tensor;
    }

    BlockCheckpoint& checkpoint;  // only for packing
    std::shared_ptr<Slot> slot;
  };

  std::shared_ptr<Slot> save(const Tensor& tensor) {
    if (!filled_) {
      auto slot = std::make_shared<Slot>(Slot{at::DimVector(tensor.sizes())});
      slots_.push_back(slot);
      return slot;
    }
    if (const std::shared_ptr<Slot> slot = slots_[(*filled_)++].lock()) {
      TORCH_CHECK(tensor.sizes() == torch::IntArrayRef(slot->sizes),
                  "a block saved other tensors when it was recomputed");
      slot->tensor = tensor.tensor_data();
    }
    if (still_needed() == 0) throw AllFilled();
    return nullptr;
  }

  Blocks::Call block_;
  Device& device_;
  Step rewind_draws_;
  std::optional<torch::ScalarType> autocast_ = autocast_type(device_.handle().type());
  std::vector<std::weak_ptr<Slot>> slots_;
  std::optional<int64_t> filled_;  // none in the forward pass
};

}  // namespace

void checkpoint_blocks(Network& network, Device& device) {
  network.apply([&](torch::nn::Module& module) {
    auto* blocks = dynamic_cast<Blocks*>(&module);
    if (blocks == nullptr) return;
    TORCH_CHECK(blocks->buffers().empty(), "a block with buffers cannot be computed twice");
    const auto checkpointed = [&device](const Blocks::Call& block) {
      if (!torch::GradMode::is_enabled()) return block();
      const auto checkpoint = std::make_shared<BlockCheckpoint>(block, device);
      const ops::Tensors outputs = checkpoint->forward();
      // The next block holds them as its inputs.
      for (const Tensor& output : ops::save_handler != nullptr ? outputs : ops::Tensors())
        ops::save_handler->held(output);
      // A profile then charges the recomputation to the block, rather than to its last layer.
      return on_backward(outputs, [checkpoint] { checkpoint->recompute(); });
    };
    // Inside any other adaptation, which a recomputation must not repeat.
    blocks->around_block = [checkpointed, outer = blocks->around_block](const torch::nn::Module& block,
                                                                        const Blocks::Call& call) {
      return outer ? outer(block, [&] { return checkpointed(call); }) : checkpointed(call);
    };
  });
}

}  // namespace bench
