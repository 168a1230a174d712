// The user's own TorchScript classifier.
#include "script.h"

#include <ATen/CPUGeneratorImpl.h>
#include <fmt/format.h>
#include <torch/csrc/jit/ir/ir.h>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "layers.h"

namespace bench {
namespace {

struct TorchScript : torch::nn::Module {
  Tensor forward(const Tensor& x) { return logits_of(module, signature, x); }
  void train(bool on) override {
    Module::train(on);
    module.train(on);
  }
  torch::jit::Module module;
  Signature signature;
};

/// Shows the script's tensors as its own, under their names in the script.
class ScriptNetwork : public Network {
 public:
  ScriptNetwork(std::string path, const torch::jit::Module& module, const Signature& signature,
                const Tensor& sample, std::vector<Note> notes)
      : path_(std::move(path)), notes_(std::move(notes)) {
    script_->module = module;
    script_->signature = signature;
    std::map<const void*, std::string> first_names;
    const auto is_new = [&](const std::string& name, const Tensor& tensor) {
      const auto [first, added] = first_names.emplace(tensor.unsafeGetTensorImpl(), name);
      if (!added) tied_names_[name] = first->second;
      return added;
    };
    for (const auto& [name, tensor] : module.named_parameters()) {
      if (is_new(name, tensor))
        holder_of(name).register_parameter(split(name, '.').back(), tensor, tensor.requires_grad());
    }
    for (const auto& [name, tensor] : module.named_buffers()) {
      if (is_new(name, tensor)) holder_of(name).register_buffer(split(name, '.').back(), tensor);
    }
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
  std::optional<int64_t> fixed_batch() const override { return script_->signature.fixed_batch; }
  std::string precision() const override {
    const torch::ScalarType type = script_->signature.input_type;
    return type == at::kHalf       ? "fp16"
           : type == at::kBFloat16 ? "bf16"
           : type == at::kDouble   ? "fp64"
                                   : "fp32";
  }
  std::map<std::string, std::string> tied_names() const override { return tied_names_; }
  std::vector<Note> notes() const override { return notes_; }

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
  bool runs_channels_last(torch::jit::Module copy, const Tensor& sample) const {
    const auto laid_out = [](const Tensor& tensor) {
      return tensor.dim() == 4 ? torch::empty_like(tensor, torch::MemoryFormat::ChannelsLast).copy_(tensor)
                               : tensor;
    };
    const torch::NoGradGuard no_grad;
    for (const Tensor& parameter : copy.parameters()) parameter.set_data(laid_out(parameter));
    try {
      return logits_of(copy, script_->signature, laid_out(sample)).defined();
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
  std::vector<Note> notes_;
  std::map<std::string, std::string> tied_names_;
  Layer<TorchScript> script_{*this, "(model)"};
  bool channels_last_ = false;
};

/// Training needs gradients and float32 weights. Inference takes a model as it is.
torch::jit::Module load_for(const Spec& spec, const std::string& path, std::vector<Note>& notes) {
  torch::jit::Module module = load_script(path);
  if (std::ranges::any_of(nodes_of(module), [](const torch::jit::Node* node) {
        return std::string_view(node->kind().toQualString()).starts_with("quantized::");
      })) {
    if (spec.trains())
      throw Error(fmt::format(
          "'{}' is quantized, so it has no gradients to train with; time it with 'bench infer'", spec.model));
    notes.push_back(
        {"quantized", "the model's quantized layers compute in integers, and are not in its FLOPs"});
  }
  if (!spec.trains()) return module;
  std::set<std::string> types;
  const auto widen = [&](const Tensor& tensor) {
    if (!tensor.is_floating_point() || tensor.scalar_type() == at::kFloat) return;
    types.insert(c10::toString(tensor.scalar_type()));
    tensor.set_data(tensor.detach().to(at::kFloat));
  };
  for (const Tensor& parameter : module.parameters()) widen(parameter);
  for (const Tensor& buffer : module.buffers()) widen(buffer);
  if (!types.empty()) {
    notes.push_back(
        {"cast_to_float32",
         fmt::format(
             "the model's {} weights were cast to float32 for training; --precision chooses the arithmetic",
             lower(join({types.begin(), types.end()}, " and ")))});
  }
  return module;
}

/// With --input-shape, each class is a random pattern and a sample is that under noise.
Data load_for_script(const Spec& spec, const Places& places) {
  if (spec.input_shape.value_or("").empty()) return load_images(spec, places);
  std::vector<int64_t> shape;
  for (const std::string& size : split(*spec.input_shape, 'x')) shape.push_back(*parse_integer(size));
  std::vector<Note> told_later;
  const Signature signature = signature_of(load_for(spec, places.model, told_later), spec, shape, 0);
  const int64_t values = c10::multiply_integers(shape);
  const int64_t usual = std::clamp<int64_t>((int64_t{1} << 26) / values, 1, io::kTrainSamples);  // 256 MiB
  const at::Generator random = at::detail::createCPUGenerator(spec.seed);
  const Tensor patterns = torch::randn({std::min<int64_t>(signature.classes, 10), values}, random) / 2;
  shape.insert(shape.begin(), -1);
  const auto draw = [&](int64_t count) {
    count = std::min(count, spec.limit.value_or(count));
    const Tensor labels = torch::randint(patterns.size(0), {count}, random, torch::kLong);
    Tensor inputs = torch::randn({count, values}, random);
    for (int64_t i = 0; i < count; ++i) inputs[i].add_(patterns[labels[i].item<int64_t>()]);
    if (signature.tokens > 0)
      inputs = (inputs.sigmoid() * signature.tokens).to(at::kLong).clamp_max(signature.tokens - 1);
    return Split{inputs.view(shape), labels, std::min<int64_t>(spec.global_batch(), 100)};
  };
  Split train = draw(std::max(usual, spec.global_batch()));
  return classified(std::move(train), draw(usual / 6 + 1), patterns.size(0));
}

std::shared_ptr<Network> build_script(const Spec& spec, const Places& places, const Data& data) {
  std::vector<Note> notes;
  const torch::jit::Module module = load_for(spec, places.model, notes);
  std::vector<int64_t> shape = data.train.inputs.sizes().vec();
  const Signature signature =
      signature_of(module, spec, {shape.begin() + 1, shape.end()}, spec.input_shape ? 0 : data.classes);
  if (signature.tokens > 0 && !spec.input_shape)
    throw Error(fmt::format("'{}' takes integers, and {} has pixels; give --input-shape instead of --data",
                            spec.model, spec.data));
  if (signature.classes < data.classes) {
    throw Error(fmt::format("'{}' gives {} classes, but {} has {}; use other --data, or --input-shape",
                            spec.model, signature.classes, spec.data, data.classes));
  }
  if (signature.tokens > 0)
    notes.push_back({"integer_inputs", fmt::format("the model takes integers, and got those from 0 to {}",
                                                   signature.tokens - 1)});
  if (signature.several_outputs && spec.trains())
    notes.push_back({"several_outputs", fmt::format("the model has several outputs; the loss is on the first "
                                                    "that is batch x {}, taken for its logits",
                                                    signature.classes)});
  shape[0] = signature.fixed_batch.value_or(2);
  auto network = std::make_shared<ScriptNetwork>(places.model, module, signature, torch::zeros(shape), notes);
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
