#include "samples.h"

#include <ATen/CPUGeneratorImpl.h>

#include "bench/core/error.h"
#include "bench/core/ranges.h"
#include "bench/core/traits.h"
#include "bench/io/datasets.h"
#include "bench/nn/weights.h"

namespace bench::exported {
namespace {

constexpr int64_t kSyntheticSteps = 100;           // in an epoch
constexpr int64_t kMostSyntheticValues = 1 << 24;  // after which the samples repeat
constexpr int64_t kMostExactInteger = 1 << 24;     // in float32

bool is_whole(const Input& input) { return c10::isIntegralType(input.type, /*includeBool=*/true); }

std::vector<int64_t> with_rows(int64_t rows, std::vector<int64_t> shape) {
  shape.insert(shape.begin(), rows);
  return shape;
}

std::string shape_text(torch::IntArrayRef shape) {
  return shape.empty() ? "one value" : c10::Join("x", shape.vec());
}

bool is_mask(const Input& input) { return lower(input.name).find("mask") != std::string::npos; }

/// Indices are drawn, and so are reals. Only the export's example can tell what a mask, a length or a time
/// step should be.
Tensor draw(const Input& input, const Tensor& example, int64_t rows, const at::Generator& random) {
  const std::vector<int64_t> shape = with_rows(rows, input.shape);
  if (input.indexes)
    return torch::randint(std::min(input.indexes->rows, kMostExactInteger), shape, random, torch::kLong);
  if (!example.defined() || example.is_complex()) {
    if (is_mask(input))
      return torch::full(
          shape, input.type == torch::kBool && input.name.find("attention") == std::string::npos ? 0 : 1);
    return is_whole(input) ? torch::zeros(shape, torch::kLong) : torch::randn(shape, random);
  }
  if (is_whole(input) || is_mask(input) || !example.isfinite().all().item<bool>()) {
    const Tensor samples = input.batch_dim ? example.movedim(*input.batch_dim, 0) : example.unsqueeze(0);
    return samples.index_select(0, torch::arange(rows).remainder_(samples.size(0)));
  }
  const bool shares = example.ge(0).logical_and(example.le(1)).all().item<bool>();
  return shares ? torch::rand(shape, random) : torch::randn(shape, random);
}

/// One input keeps its shape, so that pictures can be channels-last.
Tensor packed(const std::vector<Tensor>& inputs) {
  const torch::ScalarType type =
      std::ranges::any_of(inputs, &Tensor::is_floating_point) ? torch::kFloat : torch::kLong;
  if (inputs.size() == 1) return inputs[0].to(type).contiguous();
  return torch::cat(mapped(inputs,
                           [&](const Tensor& input) {
                             return input.reshape({input.size(0), input.numel() / input.size(0)}).to(type);
                           }),
                    1);
}

Data unjudged(Split train, Split test, const char* why) {
  return {.train = std::move(train),
          .test = std::move(test),
          .chance = NAN,
          .learned = NAN,
          .notes = {{kNotJudged, why}}};
}

Data synthetic_samples(const Archive& archive, const Signature& signature, const Spec& spec) {
  const at::Generator random = at::detail::createCPUGenerator(spec.seed);
  const Objective& objective = signature.objective;
  int64_t values = 1 + c10::multiply_integers(objective.target_shape());
  for (const Input& input : signature.inputs) values += input.values();
  const auto split = [&](int64_t wanted) {
    const int64_t samples = std::min(wanted, spec.limit.value_or(wanted));
    const int64_t rows = std::min(samples, std::max(spec.global_batch(), kMostSyntheticValues / values));
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      if (signature.inputs[i].batch_dim)
        inputs.push_back(draw(signature.inputs[i], archive.examples[i], rows, random));
    }
    const std::vector<int64_t> shape = with_rows(rows, objective.target_shape());
    const Tensor targets = objective.classes() > 0
                               ? torch::randint(objective.classes(), shape, random, torch::kLong)
                               : torch::randn(shape, random);
    return Split{.inputs = packed(inputs), .targets = targets, .samples = samples};
  };
  Split train = split(kSyntheticSteps * spec.step_samples());
  return unjudged(std::move(train), split(kSyntheticSteps / 10 * spec.global_batch()),
                  "the samples are random, so there is nothing to learn; --data gives it real ones");
}

Data stored_samples(const Signature& signature, const Spec& spec, const Paths& paths) {
  io::StoredTensors stored = io::read_safetensors(paths.data);
  const Objective& objective = signature.objective;
  int64_t rows = -1;
  const auto take = [&](const std::string& name, const std::vector<int64_t>& shape, bool whole, int64_t range,
                        int64_t least = 0) {
    const auto misfit = [&](const std::string& problem) {
      return Error("'{}' does not fit {}: {}; save a tensor '{}' of samples x {}{}", spec.data, spec.model,
                   problem, name, shape_text(shape),
                   range > 0 ? fmt::format(", with integers from 0 to {}", range - 1) : "");
    };
    if (!stored.contains(name)) throw misfit(fmt::format("it has no '{}'", name));
    const Tensor tensor = to_tensor(stored.extract(name).mapped());
    if (rows < 0 && tensor.dim() > 0) rows = tensor.size(0);
    if (rows < 1 || tensor.sizes() != with_rows(rows, shape))
      throw misfit(fmt::format("'{}' is {}", name, shape_text(tensor.sizes())));
    if (tensor.is_complex() || (whole && tensor.is_floating_point()))
      throw misfit(fmt::format("'{}' is of another type", name));
    const Tensor values = tensor.to(whole ? torch::kLong : torch::kFloat);
    if (range > 0 && (values.ge(range) | (values.lt(0) & values.ne(least))).any().item<bool>())
      throw misfit(fmt::format("'{}' has a value out of range", name));
    return values;
  };
  constexpr int64_t kIgnored = -100;
  std::vector<Tensor> inputs;
  for (const Input& input : signature.inputs) {
    const bool is_target = input.indexes && !input.indexes->embedding;
    if (input.batch_dim)
      inputs.push_back(take(input.name, input.shape, is_whole(input), input.indexes ? input.indexes->rows : 0,
                            is_target ? kIgnored : 0));
  }
  const Tensor all = packed(inputs);
  for (const Tensor& input : inputs) {
    if (all.is_floating_point() && !input.is_floating_point() &&
        input.abs().gt(kMostExactInteger).any().item<bool>())
      throw Error("'{}' has integers above 2^24 beside reals, which would be rounded; give smaller ones",
                  spec.data);
  }
  const bool has_targets = objective.classes() > 0 || objective.loss == Objective::Loss::squared_error;
  const Tensor targets =
      has_targets && traits_of(spec).trains
          ? take("targets", objective.target_shape(), objective.classes() > 0, objective.classes())
          : torch::zeros({rows});
  const int64_t trained = has_test_pass(spec) ? rows - rows / 6 : rows;
  if (trained == rows && has_test_pass(spec))
    throw Error("'{}' has too few samples to hold a sixth out; give more, or skip the test with --steps",
                spec.data);
  Split train{all.slice(0, 0, trained), targets.slice(0, 0, trained)};
  Split test{all.slice(0, trained), targets.slice(0, trained)};
  Data data = objective.classes() > 0 && objective.shape.size() == 1
                  ? classified(train, test, objective.classes())
                  : unjudged(train, test,
                             "bench does not know what loss guessing would give, so it does not say whether "
                             "the model learned");
  data.digest = digest_of({all, targets});
  return data;
}

Error misfit_of(const Spec& spec, const std::string& problem) {
  return Error("--data {} does not fit {}, {}; use synthetic, or a .safetensors file of its inputs",
               spec.data, spec.model, problem);
}

Data image_samples(const Signature& signature, const Spec& spec, const Paths& paths) {
  const Input& input = signature.inputs[signature.first];
  if (std::ranges::count_if(signature.inputs, [](const Input& one) { return one.batch_dim.has_value(); }) > 1)
    throw misfit_of(spec, "which takes several inputs");
  Data data = load_images_cropped(spec, paths, input.shape.empty() ? 1 : input.shape.back());
  const auto without_ones = [](std::vector<int64_t> shape) {
    std::erase(shape, 1);
    return shape;
  };
  const std::vector<int64_t> shape = data.train.inputs.sizes().slice(1).vec();
  if (is_whole(input) || (without_ones(shape) != without_ones(input.shape) &&
                          input.shape != std::vector{c10::multiply_integers(shape)})) {
    throw misfit_of(spec, fmt::format("which takes {} of {}, not pictures of {}",
                                      is_whole(input) ? "integers" : "samples", shape_text(input.shape),
                                      shape_text(shape)));
  }
  if (traits_of(spec).trains &&
      (signature.objective.shape.size() != 1 || signature.objective.classes() < data.classes))
    throw misfit_of(spec,
                    fmt::format("whose output is not a score for each of its {} classes", data.classes));
  return data;
}

/// An input that gets a text's tokens: the first, and labels like it.
bool takes_tokens(const Input& input, const Signature& signature) {
  const Input& first = signature.inputs[signature.first];
  return input.batch_dim && input.indexes && first.indexes && input.shape == first.shape &&
         input.indexes->rows == first.indexes->rows;
}

Data token_samples(const Signature& signature, Spec spec, const Paths& paths) {
  const Input& first = signature.inputs[signature.first];
  const Objective& objective = signature.objective;
  if (!first.indexes || first.shape.size() != 1)
    throw misfit_of(spec, "whose first input is not a row of tokens");
  const bool predicts = objective.shape == std::vector{first.shape[0], objective.classes()} &&
                        objective.classes() >= first.indexes->rows;
  const bool has_labels = std::ranges::count_if(signature.inputs, [&](const Input& input) {
                            return takes_tokens(input, signature);
                          }) > 1;
  if (traits_of(spec).trains && !predicts && !(has_labels && objective.loss == Objective::Loss::own))
    throw misfit_of(spec, "which does not predict tokens");
  spec.parameters["seq_len"] = first.shape[0];
  spec.parameters["vocab_size"] = first.indexes->rows;
  return load_tokens(spec, paths);
}

}  // namespace

Source source_of(const Signature& signature, const Spec& spec, const Paths& paths) {
  if (spec.data == "synthetic") return Source::synthetic;
  if (lower(paths.data).ends_with(".safetensors")) return Source::tensors;
  const bool text = paths.data.empty() ? io::find_dataset(spec.data)->text
                                       : signature.inputs[signature.first].indexes.has_value();
  return text ? Source::tokens : Source::images;
}

Data load_samples(const Archive& archive, const Signature& signature, const Spec& spec, const Paths& paths) {
  const Source source = source_of(signature, spec, paths);
  Data data = source == Source::synthetic ? synthetic_samples(archive, signature, spec)
              : source == Source::tensors ? stored_samples(signature, spec, paths)
              : source == Source::images  ? image_samples(signature, spec, paths)
                                          : token_samples(signature, spec, paths);
  data.test.batch_size = spec.global_batch();
  const Input& first = signature.inputs[signature.first];
  if (first.indexes && first.indexes->embedding && first.shape.size() == 1 && !data.tokens_per_sample &&
      data.classes == 0) {
    data.tokens_per_sample = first.shape[0];
    data.classes = first.indexes->rows;
  }
  if (!traits_of(spec).trains)
    std::erase_if(data.notes, [](const Note& note) { return note.code == kNotJudged; });
  const int64_t samples = std::min(data.train.count(), spec.limit.value_or(INT64_MAX));
  if (samples < signature.batches.least * spec.ranks) {
    throw Error("{} are too few for {}, which takes batches of {}; raise --limit, or give more --data",
                counted(samples, "sample"), spec.model, signature.batches.least);
  }
  return data;
}

Tensor fixed_input(const Archive& archive, const Signature& signature, Source source, size_t number,
                   int64_t batch) {
  const Input& input = signature.inputs[number];
  const Tensor& example = archive.examples[number];
  if (!input.batch_dim || input.indexes || !is_mask(input) || example.is_complex() ||
      (source != Source::synthetic && source != Source::tokens))
    return {};
  const Tensor samples = draw(input, example, source == Source::tokens ? 1 : signature.batches.usual,
                              at::detail::createCPUGenerator());
  if (!samples.equal(samples[0].expand_as(samples))) return {};
  return samples[0].to(input.type).expand(with_rows(batch, input.shape)).movedim(0, *input.batch_dim);
}

Unpacker::Unpacker(const Archive& archive, const Signature& signature, Source source, int64_t seed) {
  const at::Generator random = at::detail::createCPUGenerator(seed + 1);
  int64_t offset = 0;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Input& input = signature.inputs[i];
    const bool in_rows =
        source == Source::tokens ? takes_tokens(input, signature) : input.batch_dim.has_value();
    places_.push_back({input, offset, in_rows ? Tensor() : draw(input, archive.examples[i], 1, random)});
    if (in_rows && source != Source::tokens) offset += input.values();
  }
}

Tensor Unpacker::input(size_t number, const Tensor& rows) const {
  const auto& [input, offset, constant] = places_[number];
  if (!input.batch_dim) return constant[0];
  const std::vector<int64_t> shape = with_rows(rows.size(0), input.shape);
  Tensor batch = constant.defined() ? constant.expand(shape).contiguous() : rows;
  if (batch.numel() != c10::multiply_integers(shape))
    batch = batch.narrow(1, offset, input.values()).contiguous();
  if (batch.sizes() != shape) batch = batch.reshape(shape);
  return *input.batch_dim == 0 ? batch : batch.movedim(0, *input.batch_dim).contiguous();
}

void Unpacker::to(torch::Device device) {
  for (Place& place : places_) {
    if (place.constant.defined()) place.constant = place.constant.to(device);
  }
}

}  // namespace bench::exported
