#include "bench/core/text.h"
#include "bench/nn/layers.h"
#include "script.h"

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

}  // namespace

std::shared_ptr<Network> script_network(const std::string& path, const torch::jit::Module& module,
                                        const Signature& signature, const Tensor& sample,
                                        const std::vector<Note>& notes) {
  return std::make_shared<ScriptNetwork>(path, module, signature, sample, notes);
}

}  // namespace bench
