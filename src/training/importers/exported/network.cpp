#include "network.h"

#include "bench/ops/ops.h"
#include "bench/results/traits.h"
#include "interpreter.h"
#include "operators.h"
#include "training/importers/module_tree.h"

namespace bench::exported {
namespace {

torch::ScalarType type_of_weights(const Archive& archive) {
  std::map<torch::ScalarType, int64_t> values;
  for (size_t i = 0; i < archive.weights.size(); ++i) {
    const Weight& weight = archive.program.weights[i];
    const torch::ScalarType type = archive.program.tensors[weight.slot]->type;
    if (weight.kind == Weight::Kind::parameter && c10::isFloatingType(type))
      values[type] += archive.weights[i].numel();
  }
  return values.empty()
             ? torch::kFloat
             : std::ranges::max_element(values, {}, [](const auto& entry) { return entry.second; })->first;
}

class ExportedNetwork : public ModuleTree {
 public:
  ExportedNetwork(Archive archive, Signature signature, Source source, const Spec& spec,
                  std::vector<Note> notes)
      : archive_(std::move(archive)),
        signature_(std::move(signature)),
        unpacker_(archive_, signature_, source, spec.seed),
        has_loss_(traits_of(spec).trains),
        feeds_labels_(source == Source::images && objective().labels),
        classifies_(feeds_labels_ ? objective().logits.has_value()
                                  : (source == Source::images || source == Source::tensors) &&
                                        objective().classes() > 0 && objective().shape.size() == 1) {
    types_ = program().module_types;
    types_[kOwnRow] = "operators";
    for (size_t i = 0; i < program().weights.size(); ++i) {
      const Weight& weight = program().weights[i];
      hold(weight.name, archive_.weights[i], weight.kind == Weight::Kind::parameter);
      if (weight.kind == Weight::Kind::constant) constants_.insert(weight.name);
      if (weight.kind == Weight::Kind::parameter && program().tensors[weight.slot]->type == exported_type_)
        typical_weight_ = archive_.weights[i];
    }
    interpreter_.emplace(program(), flow_, [&](const std::string& path) { return &module_at(path); });
    const BatchSizes& batches = signature_.batches;
    facts = {.takes_channels_last = interpreter_->takes_any_strides(),
             .least_batch = batches.least,
             .fixed_batch = batches.least == batches.most ? std::optional(batches.least) : std::nullopt,
             .scores_outputs = classifies_,
             .metric = classifies_ ? "accuracy" : "loss",
             .precision = precision_of(weight_type()),
             .waiting_operator = flow_.waiting_operator(),
             .remedy =
                 "export it after model.train() and without run_decompositions(), or give its own inputs as "
                 "--data FILE.safetensors",
             .notes = std::move(notes)};
  }

  void to(torch::Device device, bool non_blocking) override {
    Network::to(device, non_blocking);
    unpacker_.to(device);
    if (std::exchange(device_, device) != device) flatten_recurrent_weights();
  }
  using Network::to;

  Tensor forward(Tensor rows) override { return run(rows, {}).first; }

  std::optional<StepOutput> fused_step(const Tensor& rows, const Tensor& targets) override {
    if (!feeds_labels_) return std::nullopt;
    const auto [main, logits] = run(rows, targets);
    announce_phase("loss");
    return StepOutput{logits, loss(main, targets)};
  }

  Tensor loss(const Tensor& outputs, const Tensor& targets) const override {
    Tensor total = main_loss(outputs, targets);
    for (const Tensor& other : std::exchange(others_, {})) {
      const Tensor square = widened(other).square().mean();
      total = total.defined() ? total + square : square;
    }
    return total;
  }
  Tensor score(const Tensor& outputs, const Tensor& targets) const override {
    return classifies_ ? Network::score(outputs, targets) : targets.new_zeros({}, torch::kFloat);
  }
  double metric(double loss, double score) const override {
    return classifies_ ? Network::metric(loss, score) : loss;
  }

  void make_repeatable() { repeatable_ = true; }

 private:
  const Program& program() const { return archive_.program; }
  const Objective& objective() const { return signature_.objective; }
  torch::ScalarType weight_type() const {
    return typical_weight_.defined() ? typical_weight_.scalar_type() : exported_type_;
  }
  static Tensor widened(const Tensor& x) { return x.element_size() < 4 ? x.to(torch::kFloat) : x; }

  /// The main output, and the logits if there are `labels`.
  std::pair<Tensor, Tensor> run(const Tensor& rows, const Tensor& labels) {
    Frame frame;
    frame.values.resize(program().tensors.size());
    frame.device = rows.device();
    frame.training = is_training();
    frame.repeatable = repeatable_;
    frame.exported_type = exported_type_;
    frame.weight_type = weight_type();
    interpreter_->run(frame, compute, rows, [&] {
      fill(frame, rows);
      if (labels.defined())
        frame.values[program().inputs[*objective().labels].slot] =
            labels.to(signature_.inputs[*objective().labels].type);
    });
    for (size_t i = 0; i < program().weights.size(); ++i) {
      const Weight& weight = program().weights[i];
      if (weight.next && (is_training() || !weight.name.ends_with("num_batches_tracked")))
        archive_.weights[i].detach().copy_(frame.values[*weight.next].toTensor().detach());
    }
    const auto output = [&](size_t number) {
      return frame.values[program().outputs[number].slot].toTensor();
    };
    others_.clear();
    for (const size_t number : has_loss_ ? objective().others : std::vector<size_t>())
      others_.push_back(output(number));
    const Tensor main = output(objective().output);
    return {objective().batch_dim == 0 ? main : main.movedim(objective().batch_dim, 0),
            labels.defined() && objective().logits ? output(*objective().logits) : Tensor()};
  }

  void fill(Frame& frame, const Tensor& rows) const {
    for (size_t i = 0; i < program().weights.size(); ++i) {
      const Weight& weight = program().weights[i];
      const Tensor& held = archive_.weights[i];
      // The backward pass may want a value that is replaced. One that is changed in place must not join
      // autograd's graph for good.
      frame.values[weight.slot] = weight.next ? held.clone()
                                  : weight.kind != Weight::Kind::parameter && flow_.is_changed(weight.slot)
                                      ? held.detach()
                                      : held;
    }
    for (size_t i = 0; i < program().inputs.size(); ++i) {
      const Slot slot = program().inputs[i].slot;
      frame.values[slot] = unpacker_.input(i, rows).to(
          frame.type_for(signature_.inputs[i].type), /*non_blocking=*/false, /*copy=*/flow_.is_changed(slot));
    }
  }

  Tensor main_loss(const Tensor& outputs, const Tensor& targets) const {
    switch (objective().loss) {
      case Objective::Loss::own:
        return widened(outputs).squeeze();
      case Objective::Loss::squared_error:
        return torch::mse_loss(outputs.to(targets.dtype()), targets);
      case Objective::Loss::none:
        return {};
      case Objective::Loss::cross_entropy:
        break;
    }
    if (objective().shape.size() != 2) return torch::cross_entropy_loss(outputs, targets);
    return compute(ops::cross_entropy, outputs.flatten(0, 1), targets.flatten()) / targets.numel();
  }

  /// As nn.LSTM does on a GPU, where cuDNN would otherwise copy its weights into one block at every call.
  void flatten_recurrent_weights() const {
    std::map<Slot, Tensor> held;
    for (size_t i = 0; i < archive_.weights.size(); ++i)
      held[program().weights[i].slot] = archive_.weights[i];
    const std::map<std::string, int64_t> modes = {{"rnn_relu", 0}, {"rnn_tanh", 1}, {"lstm", 2}, {"gru", 3}};
    const torch::NoGradGuard no_grad;
    for (const Node& node : program().nodes) {
      if (!modes.contains(node.name)) continue;
      std::vector<Tensor> weights;
      for (const Slot slot : node.input("params")->slots()) weights.push_back(held[slot]);
      if (weights.empty() || !std::ranges::all_of(weights, [](const Tensor& one) {
            return one.defined() && at::cudnn_is_acceptable(one);
          }))
        continue;
      const int64_t layers = node.input("num_layers")->constant.toInt();
      const bool both_ways = node.input("bidirectional")->constant.toBool();
      const int64_t each = std::ssize(weights) / layers / (both_ways ? 2 : 1);
      const bool projects = each % 2 == 1;
      at::_cudnn_rnn_flatten_weight(weights, each, weights[0].size(1), modes.at(node.name),
                                    projects ? weights[each - 1].size(1) : weights[1].size(1),
                                    projects ? weights[1].size(1) : 0, layers, /*batch_first=*/false,
                                    both_ways);
    }
  }

  Archive archive_;
  Signature signature_;
  Unpacker unpacker_;
  bool has_loss_;
  bool feeds_labels_;  // the data's classes go to an input
  bool classifies_;
  Flow flow_{archive_.program};
  torch::ScalarType exported_type_ = type_of_weights(archive_);
  Tensor typical_weight_;
  std::optional<Interpreter> interpreter_;
  torch::Device device_ = torch::kCPU;
  bool repeatable_ = false;
  mutable std::vector<Tensor> others_;  // from forward() to loss()
};

}  // namespace

std::shared_ptr<Network> make_network(Archive archive, Signature signature, Source source, const Spec& spec,
                                      std::vector<Note> notes) {
  return std::make_shared<ExportedNetwork>(std::move(archive), std::move(signature), source, spec,
                                           std::move(notes));
}

void make_repeatable(Network& network) { dynamic_cast<ExportedNetwork&>(network).make_repeatable(); }

}  // namespace bench::exported
