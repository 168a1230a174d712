// LibTorch's modules have no hooks, so layers announce themselves to whoever is watching on this thread.
#pragma once

#include <torch/nn/module.h>

#include <map>

#include "bench/core/scoped.h"

namespace bench {

class Network;
struct Batch;

/// Sibling modules that run as one: a single layer, or several that a kernel fuses.
using Modules = c10::ArrayRef<const torch::nn::Module*>;

class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void enter(Modules /*modules*/, const torch::Tensor& /*input*/) {}
  virtual void leave(Modules /*modules*/, const torch::Tensor& /*output*/) {}
  /// The step moves on to a part outside the network ("loss", "optimizer", ...), or to "forward" or
  /// "backward".
  virtual void phase(const char* /*name*/) {}
};

inline thread_local Watcher* active_watcher = nullptr;

template <class Compute>
torch::Tensor watched(Modules modules, const torch::Tensor& input, Compute&& compute) {
  if (active_watcher == nullptr) return compute();
  active_watcher->enter(modules, input);
  torch::Tensor output = compute();
  active_watcher->leave(modules, output);
  return output;
}

inline void announce_phase(const char* name) {
  if (active_watcher != nullptr) active_watcher->phase(name);
}

struct LayerFacts {
  int64_t flops_per_sample = 0;  // the layer's own, without its children's
  std::vector<int64_t> output_shape;
  int64_t reducible_flops = 0;  // the part of them in convolutions that Winograd's algorithm can take
};

using LayerSurvey = std::map<const torch::nn::Module*, LayerFacts>;

/// Passes a few samples through the network on the CPU, as training does if `backward`, changing no value.
/// FLOPs are two for each multiply-add of the convolutions and matrix products that LibTorch's plain
/// operators then run. Parameters that the loss does not depend on stop requiring a gradient.
/// What a `larger` batch depends on is kept too, since samples may take different routes.
LayerSurvey survey_layers(Network& network, const Batch& sample, bool backward = true,
                          const Batch* larger = nullptr);

}  // namespace bench
