// The user's own model, as torch.export.save wrote it.
#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/shard.h"
#include "bench/base/text.h"
#include "bench/results/traits.h"
#include "interpreter.h"
#include "masks.h"
#include "network.h"
#include "reader.h"
#include "training/importers/module_tree.h"
#include "training/weights.h"

namespace bench {
namespace exported {
namespace {

std::pair<Archive, Signature> open_model(const Spec& spec, const Paths& paths, With with) {
  Archive archive = read_archive(paths.model, with);
  try {
    Signature signature = signature_of(archive.program, spec);
    return {std::move(archive), std::move(signature)};
  } catch (const Error& error) {
    throw Error("'{}' {}", paths.model, error.what());
  }
}

void note_inputs(const Signature& signature, std::vector<Note>& notes) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> inputs = mapped(signature.inputs, [](const Input& input) {
    std::vector<std::string> sizes = mapped(input.shape, [](int64_t size) { return std::to_string(size); });
    if (input.batch_dim) sizes.insert(sizes.begin() + *input.batch_dim, "batch");
    return fmt::format("{} ({}{})", input.name, sizes.empty() ? "one value" : join(sizes, " x "),
                       input.indexes ? fmt::format(", integers below {}", input.indexes->rows) : "");
  });
  if (inputs.size() > kMostListed) {
    const std::string rest = fmt::format("{} more", inputs.size() - kMostListed + 1);
    inputs.resize(kMostListed);
    inputs.back() = rest;
  }
  add_note(notes, "inputs", "the model takes {}{}", listed(inputs),
           signature.other_sizes_vary ? "; other sizes that may vary are the example's" : "");
  if (signature.other_sizes_vary && signature.batches.least == signature.batches.most &&
      !signature.batch_is_known) {
    add_warning(
        notes, "batch_unclear",
        "dimension 0 is counted as the samples, but it is fixed and another size is not; say which is the "
        "batch with --batch-dim");
  }
}

/// Fine-tuning evaluates a frozen backbone or a frozen BatchNorm on purpose, so those layers do not count.
bool is_in_evaluation_mode(const Archive& archive) {
  std::set<Slot> trained;  // the weights that are, and all that depends on them
  for (size_t i = 0; i < archive.weights.size(); ++i) {
    if (archive.weights[i].requires_grad()) trained.insert(archive.program.weights[i].slot);
  }
  const auto is_trained = [&](Slot slot) { return trained.contains(slot); };
  for (const Node& node : archive.program.nodes) {
    if (node.region.no_gradients || std::ranges::none_of(node.reads(), is_trained)) continue;
    for (const Slot slot : node.results()) trained.insert(slot);
    const Argument* own = node.input("weight");
    const bool frozen = own != nullptr && !own->slots().empty() && !is_trained(own->slot);
    if (node.evaluates && !frozen) return !archive.program.has_training_layers;
  }
  return false;
}

void note_mode(const Program& program, const Spec& spec, std::vector<Note>& notes) {
  if (!traits_of(spec).trains && program.has_training_layers) {
    add_note(
        notes, "training_mode",
        "the model was exported in training mode; its dropout and BatchNorm are switched to evaluation, and "
        "whatever else it does only in training stays");
  }
  if (std::ranges::any_of(program.nodes,
                          [](const Node& node) { return node.region.autocast && *node.region.autocast; }))
    add_warning(notes, "own_autocast",
                "the model turns autocast on itself, so those parts ignore --precision; export it without");
}

void remove_masks(Archive& archive, const Signature& signature, Source source, const Spec& spec,
                  std::vector<Note>& notes) {
  const int64_t batch = std::clamp(Shard{0, spec.ranks}.count(spec.global_batch()), signature.batches.least,
                                   signature.batches.most);
  const int64_t removed = remove_needless_masks(archive, signature, batch, [&](size_t number, int64_t size) {
    return fixed_input(archive, signature, source, number, size);
  });
  if (removed > 0) {
    add_note(notes, "masks_removed",
             "attention runs without the export's mask in {}, since that hides nothing or only later tokens",
             counted(removed, "place"));
  }
}

std::shared_ptr<Network> build_exported(const Spec& spec, const Paths& paths, const Data& /*data*/) {
  auto [archive, signature] = open_model(spec, paths, With::weights);
  const Objective& objective = signature.objective;
  const bool trains = traits_of(spec).trains;
  const auto untrainable = [&](const char* reason) {
    return Error("'{}' cannot train, since {}; time it with 'bench infer'", spec.model, reason);
  };
  if (trains && is_in_evaluation_mode(archive)) {
    throw Error(
        "'{}' was exported in evaluation mode, which leaves out some of training's work; export it after "
        "model.train(), with any layer that is to stay in that mode frozen, or time it with 'bench infer'",
        spec.model);
  }
  if (trains && std::ranges::none_of(archive.weights, &Tensor::requires_grad))
    throw untrainable("it has no weights that are not frozen");
  if (trains && objective.loss == Objective::Loss::none && objective.others.empty())
    throw untrainable("none of its outputs has a gradient");
  const auto is_sparse = [](const Node& node) {
    return node.input("sparse") != nullptr && node.input("sparse")->constant == c10::IValue(true);
  };
  if (trains && std::ranges::any_of(archive.program.nodes, is_sparse))
    throw Error(
        "'{}' has sparse gradients, which bench's optimizers do not take; export it with sparse=False",
        spec.model);
  std::vector<Note> notes;
  note_inputs(signature, notes);
  if (trains) add_note(notes, "loss", "the loss is {}", describe_loss(archive.program, objective));
  if (trains) widen_for_training(archive.weights, notes);
  note_mode(archive.program, spec, notes);
  const Source source = source_of(signature, spec, paths);
  remove_masks(archive, signature, source, spec, notes);
  const auto network = make_network(std::move(archive), std::move(signature), source, spec, notes);
  if (spec.target_accuracy && network->facts.metric != "accuracy")
    throw Error("--target-accuracy needs a classifier and --data with labels; drop it");
  return network;
}

}  // namespace

size_t check_archive(std::string_view bytes) {
  const Archive archive = parse_archive(bytes, With::weights);
  signature_of(archive.program, {});
  const Flow flow(archive.program);
  flow.waiting_operator();
  const torch::nn::Module module;
  const Interpreter interpreter(archive.program, flow, [&](const std::string& /*path*/) { return &module; });
  return archive.program.nodes.size();
}

}  // namespace exported

Model export_archive() {
  using namespace exported;
  const auto batch_dim = whole_parameter(
      "batch-dim", 0, 63, "FILE.pt2: the inputs' dimension that is the batch [by its layers, or 0]");
  const auto loss =
      word_parameter(kLoss, {{"cross-entropy", {"cross_entropy", "ce"}}, {"mse", {"squared-error"}}},
                     "FILE.pt2: cross-entropy or mse [by its outputs]");
  return {
      .name = "FILE.pt2",
      .revision = 1,
      .reads = Reads::anything,
      .recipes = {{.defaults = {.data = "synthetic", .optimizer = "adamw", .epochs = 10},
                   .sgd_lr = 0.01,
                   .cpu_warmup = 3,
                   .cpu_profile_steps = 20,
                   .verify_batch_size = 4,
                   .parameters = {{batch_dim}, {loss}}}},
      .load =
          [](const Spec& spec, const Paths& paths) {
            const auto [archive, signature] = open_model(spec, paths, With::graph);
            return load_samples(archive, signature, spec, paths);
          },
      .build = build_exported,
      .batch_sizes = [](const Spec& spec,
                        const Paths& paths) { return open_model(spec, paths, With::graph).second.batches; },
      .weight_names = ModuleTree::weight_names(),
      .make_checkable = make_repeatable};
}

}  // namespace bench
