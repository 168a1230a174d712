#include "samples.h"

#include <ATen/CPUGeneratorImpl.h>

#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/results/traits.h"
#include "data/readers/class_split.h"
#include "results/published/datasets.h"
#include "training/weights.h"

namespace bench::exported {
namespace {

constexpr int64_t kSyntheticSteps = 100;            // in an epoch
constexpr int64_t kMostSyntheticSamples = 1 << 20;  // in an epoch, since their order takes memory
constexpr int64_t kMostSyntheticValues = 1 << 24;   // after which the samples repeat
constexpr int64_t kMostExactInteger = 1 << 24;      // in float32

bool is_whole(const Input& input) { return c10::isIntegralType(input.type, /*includeBool=*/true); }

std::vector<int64_t> with_rows(int64_t rows, std::vector<int64_t> shape) {
  shape.insert(shape.begin(), rows);
  return shape;
}

std::string shape_text(torch::IntArrayRef shape) {
  return shape.empty() ? "one value" : c10::Join("x", shape.vec());
}

/// What a mask has where it hides nothing. transformers' have 1, and PyTorch's own false. For any other name
/// the example tells: by a sample without padding, or else by its first token.
double open_value(const Input& mask, const Tensor& example = {}) {
  const bool attends = mask.name.find("attention") != std::string::npos;
  if (!example.defined() || example.is_complex() || !mask.batch_dim)
    return mask.type == torch::kBool && !attends ? 0 : 1;
  if (example.is_floating_point() && example.le(0).all().item<bool>()) return 0;  // it is added to the scores
  if (attends) return 1;
  const Tensor rows = example.movedim(*mask.batch_dim, 0).reshape({-1, mask.values()}).ne(0);
  const Tensor even = rows.eq(rows.slice(1, 0, 1)).all(1);
  return rows[even.to(torch::kLong).argmax().item<int64_t>()][0].item<double>();
}

bool is_like_the_tokens(const Input& input, const Signature& signature) {
  return input.batch_dim && input.shape == signature.inputs[signature.first].shape;
}

/// Indices are drawn, and so are reals. Only the export's example can tell what a mask, a length or a time
/// step should be.
Tensor draw(const Input& input, const Tensor& example, int64_t rows, const at::Generator& random) {
  const std::vector<int64_t> shape = with_rows(rows, input.shape);
  if (input.indexes)
    return torch::randint(std::min(input.indexes->rows, kMostExactInteger), shape, random, torch::kLong);
  if (!example.defined() || example.is_complex()) {
    if (is_mask(input)) return torch::full(shape, static_cast<int64_t>(open_value(input)));
    return is_whole(input) ? torch::zeros(shape, torch::kLong) : torch::randn(shape, random);
  }
  if (is_whole(input) || is_mask(input) || !example.isfinite().all().item<bool>()) {
    const Tensor samples = input.batch_dim ? example.movedim(*input.batch_dim, 0) : example.unsqueeze(0);
    return samples.index_select(0, torch::arange(rows).remainder_(samples.size(0)));
  }
  const bool shares = example.ge(0).logical_and(example.le(1)).all().item<bool>();
  return shares ? torch::rand(shape, random) : torch::randn(shape, random);
}

/// One row of an input that the data does not have. A text has no padding, whatever the example had.
Tensor constant_input(const Archive& archive, const Signature& signature, Source source, size_t number,
                      const at::Generator& random) {
  const Input& input = signature.inputs[number];
  const Tensor& example = archive.examples[number];
  if (source != Source::tokens || !is_like_the_tokens(input, signature))
    return draw(input, example, 1, random);
  if (input.name == "position_ids") return torch::arange(input.shape[0]).unsqueeze(0);
  if (!is_mask(input)) return draw(input, example, 1, random);
  return torch::full(with_rows(1, input.shape), open_value(input, example));
}

/// For each row, the tokens that the mask among `inputs`, which are those with the batch, does not hide.
Tensor real_tokens_in(const std::vector<Tensor>& inputs, const Archive& archive, const Signature& signature) {
  auto values = inputs.begin();
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Input& input = signature.inputs[i];
    if (!input.batch_dim) continue;
    const Tensor& mask = *values++;
    const bool picks_targets = std::ranges::any_of(
        std::array{"loss", "label", "target", "special", "masked", "global"},
        [&](const char* word) { return lower(input.name).find(word) != std::string::npos; });
    if (is_mask(input) && !picks_targets && input.used && input.shape.size() == 1 &&
        is_like_the_tokens(input, signature))
      return (open_value(input, archive.examples[i]) == 0 ? mask.eq(0) : mask.ne(0)).sum(1);
  }
  return {};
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
  Tensor real_tokens;
  const auto split = [&](int64_t steps, int64_t step_samples) {
    const int64_t wanted = std::clamp<int64_t>(kMostSyntheticSamples / step_samples, 1, steps) * step_samples;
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
    if (!real_tokens.defined()) real_tokens = real_tokens_in(inputs, archive, signature);
    return Split{.inputs = packed(inputs), .targets = targets, .samples = samples};
  };
  Split train = split(kSyntheticSteps, spec.step_samples());
  Data data = unjudged(std::move(train),
                       has_test_pass(spec) ? split(kSyntheticSteps / 10, spec.global_batch()) : split(1, 1),
                       "the samples are random, so there is nothing to learn; --data gives it real ones");
  data.real_tokens = real_tokens;
  return data;
}

/// The graph would read one of them for both.
void refuse_twins(const Archive& archive, const Signature& signature, const io::StoredTensors& stored,
                  const Spec& spec) {
  for (size_t i = 0; i < archive.examples.size(); ++i) {
    for (size_t twin = 0; twin < i && archive.examples[i].defined(); ++twin) {
      const auto own = stored.find(signature.inputs[i].name);
      const auto other = stored.find(signature.inputs[twin].name);
      if (!archive.examples[i].is_same(archive.examples[twin]) || own == stored.end() ||
          other == stored.end() || own->second.bytes == other->second.bytes)
        continue;
      throw Error(
          "{} was exported with one tensor as both {} and {}, so it cannot take different ones; export it "
          "with a "
          "clone() for one",
          spec.model, other->first, own->first);
    }
  }
}

Data stored_samples(const Archive& archive, const Signature& signature, const Spec& spec,
                    const Paths& paths) {
  io::StoredTensors stored = io::read_safetensors(paths.data);
  const Objective& objective = signature.objective;
  refuse_twins(archive, signature, stored, spec);
  int64_t rows = -1;
  const auto take = [&](const std::string& name, const std::vector<int64_t>& shape, bool whole, int64_t range,
                        int64_t least = 0) {
    const auto misfit = [&](const std::string& problem) {
      return Error("'{}' does not fit {}: {}; save a tensor '{}' of samples x {}{}{}", spec.data, spec.model,
                   problem, name, shape_text(shape),
                   range > 0 ? fmt::format(", with integers from 0 to {}", range - 1) : "",
                   name == "targets" && range > 0 ? ", or for regression add --loss mse" : "");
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
  Tensor labels;
  for (const Input& input : signature.inputs) {
    const bool is_target = input.indexes && !input.indexes->embedding;
    if (input.batch_dim)
      inputs.push_back(take(input.name, input.shape, is_whole(input), input.indexes ? input.indexes->rows : 0,
                            is_target ? kIgnored : 0));
    if (objective.labels && &input == &signature.inputs[*objective.labels]) labels = inputs.back();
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
  if (rows < 6 && has_test_pass(spec))
    throw Error("'{}' has too few samples to hold a sixth out; give more, or skip the test with --steps",
                spec.data);
  if (!labels.defined())
    labels = targets.dim() == 1 && objective.classes() > 0 ? targets.to(torch::kLong)
                                                           : torch::zeros({rows}, torch::kLong);
  const io::Labels classes(labels.const_data_ptr<int64_t>(), rows);
  const io::HoldOut parts =
      has_test_pass(spec) ? io::hold_out(classes) : io::HoldOut{io::limited_rows(classes, rows)};
  const auto within_limit = [&](const std::vector<int64_t>& part) {
    const auto kept =
        io::limited_rows(mapped(part, [&](int64_t row) { return classes[row]; }), spec.limit.value_or(rows));
    return torch::tensor(mapped(kept, [&](int64_t at) { return part[at]; }), torch::kLong);
  };
  const Tensor trained = within_limit(parts.train);
  const Tensor tested = within_limit(parts.test);
  if (has_test_pass(spec) && parts.test.empty())
    throw Error("'{}' has one sample of each class, which leaves none to test on; give more", spec.data);
  const bool in_order =
      parts.train.back() + 1 == std::ssize(parts.train) && trained.size(0) == std::ssize(parts.train);
  const auto rows_of = [&](const Tensor& values) {
    return in_order ? values.slice(0, 0, trained.size(0)) : values.index_select(0, trained);
  };
  const Split train{rows_of(all), rows_of(targets)};
  const Split test{all.index_select(0, tested), targets.index_select(0, tested)};
  Data data = objective.classes() > 0 && objective.shape.size() == 1
                  ? classified(train, test, objective.classes())
                  : unjudged(train, test,
                             "bench does not know what loss guessing would give, so it does not say whether "
                             "the model learned");
  data.digest = digest_of({all, targets});
  if (const Tensor real = real_tokens_in(inputs, archive, signature); real.defined())
    data.real_tokens = rows_of(real);
  return data;
}

Error misfit_of(const Spec& spec, const std::string& problem) {
  return Error("--data {} does not fit {}, {}; use synthetic, or a .safetensors file of its inputs",
               spec.data, spec.model, problem);
}

Data image_samples(const Signature& signature, const Spec& spec, const Paths& paths) {
  const Input& input = signature.inputs[signature.first];
  const Objective& objective = signature.objective;
  if (std::ranges::count_if(signature.inputs, [](const Input& one) { return one.batch_dim && one.used; }) >
      (objective.labels ? 2 : 1))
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
  const int64_t scored = objective.labels              ? signature.inputs[*objective.labels].indexes->rows
                         : objective.shape.size() == 1 ? objective.classes()
                                                       : 0;
  if (traits_of(spec).trains && scored < data.classes)
    throw misfit_of(spec,
                    fmt::format("whose output is not a score for each of its {} classes", data.classes));
  if (objective.labels && !objective.logits) {  // its metric is then the loss
    data.chance = std::log(static_cast<double>(data.classes));
    data.learned = 0.9 * data.chance;
  }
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
  // Tokens that were exported as the labels too leave one of the two inputs unused.
  const bool has_labels =
      std::ranges::count_if(signature.inputs, [&](const Input& input) {
        return takes_tokens(input, signature) ||
               (!input.used && is_whole(input) && !is_mask(input) && is_like_the_tokens(input, signature));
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
              : source == Source::tensors ? stored_samples(archive, signature, spec, paths)
              : source == Source::images  ? image_samples(signature, spec, paths)
                                          : token_samples(signature, spec, paths);
  data.test.batch_size = spec.global_batch();
  const Input& first = signature.inputs[signature.first];
  if (first.indexes && first.indexes->embedding && first.shape.size() == 1 && !data.tokens_per_sample &&
      data.classes == 0) {
    data.tokens_per_sample = first.shape[0];
    data.classes = first.indexes->rows;
  }
  if (!data.tokens_per_sample) data.real_tokens.reset();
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
  const at::Generator random = at::detail::createCPUGenerator();
  const Tensor samples = source == Source::tokens ? constant_input(archive, signature, source, number, random)
                                                  : draw(input, example, signature.batches.usual, random);
  if (!samples.equal(samples[0].expand_as(samples))) return {};
  return samples[0].to(input.type).expand(with_rows(batch, input.shape)).movedim(0, *input.batch_dim);
}

Unpacker::Unpacker(const Archive& archive, const Signature& signature, Source source, int64_t seed) {
  const at::Generator random = at::detail::createCPUGenerator(seed + 1);
  int64_t offset = 0;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Input& input = signature.inputs[i];
    const bool in_rows = source == Source::tokens   ? takes_tokens(input, signature)
                         : source == Source::images ? i == signature.first
                                                    : input.batch_dim.has_value();
    places_.push_back(
        {input, offset, in_rows ? Tensor() : constant_input(archive, signature, source, i, random)});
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
