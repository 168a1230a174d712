// The user's own TorchScript classifier.
#include <ATen/CPUGeneratorImpl.h>
#include <fmt/format.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>

#include <sstream>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/device/failure.h"
#include "bench/io/limits.h"
#include "layers.h"

namespace bench {
namespace {

torch::jit::Module load_script(const std::string& path, torch::Device device = torch::kCPU) {
  std::istringstream bytes(io::read_file(path, io::kMaxWeightBytes));
  try {
    torch::jit::Module module = torch::jit::load(bytes, device);
    module.get_method("forward");
    module.eval();
    return module;
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;
    throw Error(
        fmt::format("'{}' is not a TorchScript model that this LibTorch can load (a state_dict or "
                    "torch.export file is not); write it with torch.jit.script(model).save(...)",
                    path));
  }
}

/// As Python does. cuDNN warns at every call of a loaded LSTM, whose weights are not one block.
class WarnOnce : public c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    if (seen_.insert(warning.msg()).second) WarningHandler::process(warning);
  }
  std::set<std::string> seen_;
};

/// Op for op, as the other models run: the JIT's optimiser would rewrite the graph during the first steps.
c10::IValue call(torch::jit::Module& module, const Tensor& inputs) {
  const torch::jit::GraphOptimizerEnabledGuard optimise(false);
  static WarnOnce warn_once;
  const c10::WarningUtils::WarningHandlerGuard warnings(&warn_once);
  return module.forward({inputs});
}

/// How many classes it gives for a batch of two such samples.
int64_t classes_for(torch::jit::Module& module, const Spec& spec, std::vector<int64_t> shape) {
  const std::string samples = c10::Join("x", shape);
  shape.insert(shape.begin(), 2);
  c10::IValue outputs;
  try {
    outputs = call(module, torch::zeros(shape));
  } catch (const std::exception& error) {
    throw Error(fmt::format(
        "'{}' does not take float32 samples of shape {}: {}; give the --input-shape that it takes",
        spec.model, samples, failure_text(error)));
  }
  if (!outputs.isTensor() || outputs.toTensor().dim() != 2 || outputs.toTensor().size(0) != 2 ||
      outputs.toTensor().size(1) < 2) {
    throw Error(fmt::format(
        "'{}' is not a classifier; it must return one tensor of batch x classes, with two or more classes",
        spec.model));
  }
  return outputs.toTensor().size(1);
}

struct TorchScript : torch::nn::Module {
  Tensor forward(const Tensor& x) { return call(module, x).toTensor(); }
  void train(bool on) override {
    Module::train(on);
    module.train(on);
  }
  torch::jit::Module module;
};

/// Shows the script's tensors as its own, under their names in the script.
class ScriptNetwork : public Network {
 public:
  ScriptNetwork(std::string path, const torch::jit::Module& module, const Tensor& sample)
      : path_(std::move(path)) {
    script_->module = module;
    std::set<const void*> seen;  // weights may be tied
    for (const auto& [name, tensor] : module.named_parameters()) {
      if (seen.insert(tensor.unsafeGetTensorImpl()).second)
        holder_of(name).register_parameter(split(name, '.').back(), tensor, tensor.requires_grad());
    }
    for (const auto& [name, tensor] : module.named_buffers())
      holder_of(name).register_buffer(split(name, '.').back(), tensor);
    channels_last_ = runs_channels_last(module.deepcopy(), sample);
    train();
  }

  /// Constants, such as a frozen model's weights, get to a device only by being loaded onto it.
  void to(torch::Device device, bool non_blocking) override {
    Network::to(device, non_blocking);
    if (device.is_cpu()) return;
    script_->module = with_state_of(script_->module, load_script(path_, device));
    train(is_training());
  }
  using Network::to;

  Tensor forward(Tensor inputs) override { return script_(inputs); }
  bool takes_channels_last() const override { return channels_last_; }
  std::optional<std::string> tuning_caveat() const override {
    return "bench's own kernels cannot reach into a TorchScript model, so it ran on LibTorch's operators";
  }

 private:
  /// `module`, but holding the parameters and buffers of `trained` wherever it holds its own. An LSTM also
  /// has them in a list, which is what it computes with.
  static torch::jit::Module with_state_of(const torch::jit::Module& trained,
                                          const torch::jit::Module& module) {
    c10::IValue::HashIdentityIValueMap replacements;
    const auto replace = [&](const auto& own, const auto& others) {
      auto other = others.begin();
      for (const Tensor& tensor : own) replacements[tensor] = *other++;
    };
    replace(module.parameters(), trained.parameters());
    replace(module.buffers(), trained.buffers());
    return torch::jit::Module(module._ivalue()->deepcopy(replacements));
  }

  /// Not if it calls view() on an image, as many do.
  static bool runs_channels_last(torch::jit::Module copy, const Tensor& sample) {
    const auto laid_out = [](const Tensor& tensor) {
      return tensor.dim() == 4 ? torch::empty_like(tensor, torch::MemoryFormat::ChannelsLast).copy_(tensor)
                               : tensor;
    };
    const torch::NoGradGuard no_grad;
    for (const Tensor& parameter : copy.parameters()) parameter.set_data(laid_out(parameter));
    try {
      return call(copy, laid_out(sample)).isTensor();
    } catch (const std::exception&) {
      return false;
    }
  }

  torch::nn::Module& holder_of(const std::string& name) {
    const std::vector<std::string> path = split(name, '.');
    torch::nn::Module* holder = this;
    for (size_t i = 0; i + 1 < path.size(); ++i) {
      if (!holder->named_children().contains(path[i]))
        holder->register_module(path[i], std::make_shared<torch::nn::Module>());
      holder = holder->named_children()[path[i]].get();
    }
    return *holder;
  }

  std::string path_;
  Layer<TorchScript> script_{*this, "(model)"};
  bool channels_last_ = false;
};

/// With --input-shape, each class is a random pattern and a sample is that under noise.
Data load_for_script(const Spec& spec, const Places& places) {
  if (spec.input_shape.value_or("").empty()) return load_images(spec, places);
  std::vector<int64_t> shape;
  for (const std::string& size : split(*spec.input_shape, 'x')) shape.push_back(*parse_integer(size));
  torch::jit::Module module = load_script(places.model);
  const int64_t classes = classes_for(module, spec, shape);
  const int64_t values = c10::multiply_integers(shape);
  const int64_t usual = std::clamp<int64_t>((int64_t{1} << 26) / values, 1, io::kTrainSamples);  // 256 MiB
  const at::Generator random = at::detail::createCPUGenerator(spec.seed);
  const Tensor patterns = torch::randn({std::min<int64_t>(classes, 10), values}, random) / 2;
  shape.insert(shape.begin(), -1);
  const auto draw = [&](int64_t count) {
    count = std::min(count, spec.limit.value_or(count));
    const Tensor labels = torch::randint(patterns.size(0), {count}, random, torch::kLong);
    const Tensor inputs = torch::randn({count, values}, random);
    for (int64_t i = 0; i < count; ++i) inputs[i].add_(patterns[labels[i].item<int64_t>()]);
    return Split{inputs.view(shape), labels, std::min<int64_t>(spec.global_batch(), 100)};
  };
  Split train = draw(std::max(usual, spec.global_batch()));
  return classified(std::move(train), draw(usual / 6 + 1), patterns.size(0));
}

std::shared_ptr<Network> build_script(const Spec& spec, const Places& places, const Data& data) {
  torch::jit::Module module = load_script(places.model);
  std::vector<int64_t> shape = data.train.inputs.sizes().vec();
  if (const int64_t classes = classes_for(module, spec, {shape.begin() + 1, shape.end()});
      classes < data.classes) {
    throw Error(fmt::format("'{}' gives {} classes, but {} has {}; use other --data, or --input-shape",
                            spec.model, classes, spec.data, data.classes));
  }
  shape[0] = 2;
  auto network = std::make_shared<ScriptNetwork>(places.model, module, torch::zeros(shape));
  if (spec.trains() && trained_parameters(*network).empty())
    throw Error(
        fmt::format("'{}' has no parameters to train, as after torch.jit.freeze; time it with 'bench infer'",
                    spec.model));
  return network;
}

}  // namespace

Model script() {
  return {.name = "FILE.pt",
          .revision = 1,
          .recipes = {{.defaults = {.input_shape = "", .epochs = 10},
                       .sgd_lr = 0.01,
                       .cpu_warmup = 3,
                       .cpu_profile_steps = 20}},
          .load = load_for_script,
          .build = build_script};
}

}  // namespace bench
