// The user's own TorchScript classifier.
#include "script.h"

#include <ATen/CPUGeneratorImpl.h>
#include <torch/csrc/jit/ir/ir.h>

#include "bench/base/error.h"
#include "bench/base/text.h"
#include "bench/data/data.h"
#include "bench/results/traits.h"
#include "bench/training/model.h"
#include "training/importers/module_tree.h"
#include "training/weights.h"

namespace bench {
namespace {

using torch::Tensor;

std::optional<std::string> input_shape_of(const Spec& spec) {
  return spec.parameter<std::string>("input_shape");
}

/// Training needs gradients and float32 weights. Inference takes a model as it is.
torch::jit::Module load_for(const Spec& spec, const std::string& path, std::vector<Note>& notes) {
  torch::jit::Module module = load_script(path);
  if (std::ranges::any_of(nodes_of(module), [](const torch::jit::Node* node) {
        return std::string_view(node->kind().toQualString()).starts_with("quantized::");
      })) {
    if (traits_of(spec).trains)
      throw Error("'{}' is quantized, so it has no gradients to train with; time it with 'bench infer'",
                  spec.model);
    notes.push_back(
        {"quantized", "the model's quantized layers compute in integers, and are not in its FLOPs"});
  }
  if (!traits_of(spec).trains) return module;
  std::vector<Tensor> state;
  for (const Tensor& parameter : module.parameters()) state.push_back(parameter);
  for (const Tensor& buffer : module.buffers()) state.push_back(buffer);
  widen_for_training(state, notes);
  return module;
}

std::vector<Value> shape_in(const Flag& flag, const std::string& /*model*/) {
  std::string text = replace_all(lower(flag.text), ",", "x");
  std::erase_if(text,
                [](char letter) { return std::string_view("()[] ").find(letter) != std::string_view::npos; });
  std::vector<std::string> sizes;
  double values = 1;
  for (const std::string& size : split(text, 'x')) {
    const int64_t number = parse_integer(size).value_or(0);
    values *= static_cast<double>(number);
    if (number < 1 || values > 1e9)
      throw flag.unfit("one sample's sizes, such as 3x224x224, with at most 1e9 values");
    sizes.push_back(std::to_string(number));
  }
  return {join(sizes, "x")};
}

/// With --input-shape, each class is a random pattern and a sample is that under noise.
Data load_for_script(const Spec& spec, const Paths& paths) {
  if (!input_shape_of(spec)) return load_images(spec, paths);
  std::vector<int64_t> shape;
  for (const std::string& size : split(*input_shape_of(spec), 'x')) shape.push_back(*parse_integer(size));
  std::vector<Note> told_later;
  const Signature signature = signature_of(load_for(spec, paths.model, told_later), spec, shape, 0);
  const int64_t values = c10::multiply_integers(shape);
  const int64_t usual = std::clamp<int64_t>((int64_t{1} << 26) / values, 1, 60'000);  // 256 MiB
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
  Split train = draw(std::max(usual, spec.step_samples()));
  return classified(std::move(train), draw(usual / 6 + 1), patterns.size(0));
}

std::shared_ptr<Network> build_script(const Spec& spec, const Paths& paths, const Data& data) {
  std::vector<Note> notes;
  const torch::jit::Module module = load_for(spec, paths.model, notes);
  std::vector<int64_t> shape = data.train.inputs.sizes().vec();
  const Signature signature =
      signature_of(module, spec, {shape.begin() + 1, shape.end()}, input_shape_of(spec) ? 0 : data.classes);
  if (signature.tokens > 0 && !input_shape_of(spec))
    throw Error("'{}' takes integers, and {} has pixels; give --input-shape instead of --data", spec.model,
                spec.data);
  if (signature.classes < data.classes) {
    throw Error("'{}' gives {} classes, but {} has {}; use other --data, or --input-shape", spec.model,
                signature.classes, spec.data, data.classes);
  }
  if (signature.tokens > 0)
    add_note(notes, "integer_inputs", "the model takes integers, and got those from 0 to {}",
             signature.tokens - 1);
  if (signature.several_outputs && traits_of(spec).trains)
    add_note(
        notes, "several_outputs",
        "the model has several outputs; the loss is on the first that is batch x {}, taken for its logits",
        signature.classes);
  shape[0] = signature.fixed_batch.value_or(2);
  auto network = script_network(paths.model, module, signature, torch::zeros(shape), notes);
  if (traits_of(spec).trains && trained_parameters(*network).empty())
    throw Error("'{}' has no parameters to train, as after torch.jit.freeze; time it with 'bench infer'",
                spec.model);
  return network;
}

}  // namespace

Model script() {
  const Parameter input_shape{"input-shape", "CxHxW", "FILE.pt: use synthetic samples of this shape",
                              shape_in,      {},      /*makes_data=*/true};
  return {
      .name = "FILE.pt",
      .revision = 1,
      .recipes = {{.sgd_lr = 0.01, .cpu_warmup = 3, .cpu_profile_steps = 20, .parameters = {{input_shape}}}},
      .load = load_for_script,
      .build = build_script,
      .bf16_gpu_note =
          Note{"rnn_in_fp16", "any recurrent layers in this model run in fp16, whatever --precision says"},
      .weight_names = ModuleTree::weight_names()};
}

}  // namespace bench
