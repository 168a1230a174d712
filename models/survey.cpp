#include <torch/nn.h>

#include "bench/models/network.h"
#include "bench/models/watch.h"

namespace bench {
namespace {

int64_t multiply_adds_per_output(const torch::nn::Module& module) {
  if (const auto* conv = module.as<torch::nn::Conv2d>()) return conv->weight.numel() / conv->weight.size(0);
  if (const auto* linear = module.as<torch::nn::Linear>()) return linear->weight.size(1);
  return 0;
}

class Survey : public Watcher {
 public:
  void enter(Modules /*modules*/, const torch::Tensor& input) override {
    // Forward, the weights' gradient, and the input's gradient unless the input is data.
    products_ = input.requires_grad() ? 3 : 2;
  }
  void leave(Modules modules, const torch::Tensor& output) override {
    LayerFacts& layer = facts[modules.front()];
    layer.flops_per_sample += 2 * products_ * multiply_adds_per_output(*modules.front()) * output.numel();
    layer.output_shape = output.sizes().slice(1).vec();
  }

  LayerSurvey facts;

 private:
  int64_t products_ = 0;
};

}  // namespace

LayerSurvey survey_layers(Network& network, const torch::Tensor& sample) {
  Survey survey;
  const Scoped<Watcher*> watching(active_watcher, &survey);
  const bool training = network.is_training();
  network.eval();
  network.forward(sample);
  network.train(training);
  return std::move(survey.facts);
}

}  // namespace bench
