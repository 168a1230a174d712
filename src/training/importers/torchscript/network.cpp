#include "bench/training/layers.h"
#include "script.h"
#include "training/importers/module_tree.h"

namespace bench {
namespace {

class ScriptNetwork : public ModuleTree {
 public:
  ScriptNetwork(std::string path, const torch::jit::Module& module, const Signature& signature,
                const Tensor& sample, std::vector<Note> notes)
      : path_(std::move(path)), module_(module), signature_(signature) {
    for (const auto& [name, part] : module.named_modules()) types_[name] = part.type()->name()->name();
    types_[kOwnRow] = "TorchScript";
    for (const auto& [name, tensor] : module.named_parameters()) hold(name, tensor, /*is_parameter=*/true);
    for (const auto& [name, tensor] : module.named_buffers()) hold(name, tensor, /*is_parameter=*/false);
    find_rows();
    facts = {
        .takes_channels_last = runs_channels_last(module.deepcopy(), sample),
        .fixed_batch = signature.fixed_batch,
        .precision = precision_of(signature.input_type),
        .tuning_caveat =
            "bench's own kernels cannot reach into a TorchScript model, so it ran on LibTorch's operators",
        .notes = std::move(notes)};
    train();
  }

  /// Constants, such as a frozen model's weights, get to a device only by being loaded onto it.
  void to(torch::Device device, bool non_blocking) override {
    Network::to(device, non_blocking);
    if (device.is_cpu()) return;
    module_ = with_state_of(module_, load_script(path_, device));
    find_rows();
    train(is_training());
  }
  using Network::to;

  void train(bool on = true) override {
    Network::train(on);
    module_.train(on);
  }

  Tensor forward(Tensor inputs) override {
    if (active_watcher == nullptr) return logits_of(module_, signature_, inputs);
    ScriptRows rows(rows_, &module_at(kOwnRow), inputs);
    const Tensor logits = logits_of(module_, signature_, inputs);
    rows.end(logits);
    return logits;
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
  bool runs_channels_last(torch::jit::Module copy, const Tensor& sample) const {
    const auto laid_out = [](const Tensor& tensor) {
      return tensor.dim() == 4 ? torch::empty_like(tensor, torch::MemoryFormat::ChannelsLast).copy_(tensor)
                               : tensor;
    };
    const torch::NoGradGuard no_grad;
    for (const Tensor& parameter : copy.parameters()) parameter.set_data(laid_out(parameter));
    try {
      return logits_of(copy, signature_, laid_out(sample)).defined();
    } catch (const std::exception&) {
      return false;
    }
  }

  void find_rows() {
    module_at(kOwnRow);
    rows_.clear();
    for (const auto& [name, part] : module_.named_modules()) {
      if (!name.empty()) rows_.emplace(part._ivalue().get(), &module_at(name));
    }
  }

  std::string path_;
  torch::jit::Module module_;
  Signature signature_;
  ScriptRows::Rows rows_;
};

}  // namespace

std::shared_ptr<Network> script_network(const std::string& path, const torch::jit::Module& module,
                                        const Signature& signature, const Tensor& sample,
                                        const std::vector<Note>& notes) {
  return std::make_shared<ScriptNetwork>(path, module, signature, sample, notes);
}

}  // namespace bench
