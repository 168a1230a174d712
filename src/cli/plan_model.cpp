// The part of planning that depends on the model: its preset, its own flags, and its data.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "bench/core/text.h"
#include "bench/io/datasets.h"
#include "bench/models/catalogue.h"
#include "expand.h"
#include "plan.h"

namespace bench::cli {
namespace {

namespace fs = std::filesystem;

/// A value that is not one of the names, and is written like a path or is one.
bool is_path(const Flag& flag, const std::vector<Choice>& names) {
  std::error_code absent;
  return !flag.match(names) &&
         (flag.text.find_first_of("/.") != std::string::npos || fs::exists(flag.text, absent));
}

/// A list, unless the whole of it is the name of a file.
std::vector<Flag> items_or_path(const Flag& flag) {
  std::error_code absent;
  return fs::exists(flag.text, absent) ? std::vector{flag} : flag.items();
}

void choose_model(Request& request, const Flag& flag) {
  const bool own = is_path(flag, model_choices());
  const std::string name = own ? own_name(flag.path()) : flag.choice(model_choices());
  if (own) request.places.model = flag.path();
  request.spec = with_defaults(request.spec, name, find_model(name).recipes.front());
}

void choose_preset(Request& request, const Flag& flag) {
  std::vector<std::string> names;
  for (const Recipe& recipe : find_model(request.spec.model).recipes)
    names.push_back(*recipe.defaults.preset);
  request.spec.preset = flag.choice(choices_of(names));
  request.spec = with_defaults(request.spec, request.spec.model, recipe_of(request.spec));
}

void choose_data(Request& request, const Flag& flag) {
  const Model& model = find_model(request.spec.model);
  std::vector<Choice> all = dataset_choices();
  all.push_back({"synthetic"});
  const bool own = is_path(flag, all);
  request.spec.data = own ? own_name(flag.path()) : flag.choice(all);
  if (own) request.places.data = flag.path();
  if (request.spec.data == "synthetic") return;
  const Reads reads = own                                         ? model.reads
                      : io::find_dataset(request.spec.data)->text ? Reads::text
                                                                  : Reads::images;
  if (reads == model.reads && reads != Reads::nothing) return;
  constexpr std::array kTakes = {"mnist, fashion, synthetic, or IDX or CSV images",
                                 "ptb, synthetic or a text file", "synthetic, or a PNG or JPEG",
                                 "only synthetic data, which it makes itself"};
  throw Error(fmt::format("--data {} does not go with --model {}, which takes {}", flag.text,
                          request.spec.model, kTakes.at(static_cast<size_t>(model.reads))));
}

std::string shape_in(const Flag& flag) {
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
  return join(sizes, "x");
}

/// Replaces each case whose model takes the flag by one for every value.
template <class Member, class Values, class Apply>
void expand_takers(std::vector<Request>& cases, const Flag& flag, Member member, const Values& values,
                   const Apply& apply) {
  if (!flag.given) return;
  const auto takes = [&](const Request& request) { return (request.spec.*member).has_value(); };
  if (std::ranges::none_of(cases, takes)) {
    std::vector<std::string> takers;
    for (const Model& model : catalogue()) {
      if (model.recipes[0].defaults.*member) takers.push_back(model.name);
    }
    throw not_for(flag, cases[0].spec, takers.empty() ? "a TorchScript file" : one_of(takers));
  }
  expand(cases, values(), [&](Request& request, const auto& value) {
    if (takes(request)) apply(request, value);
  });
}

void apply_model_flags(std::vector<Request>& cases, const CaseOptions& options) {
  const auto words = [&](const Flag& flag, auto member, const auto& apply) {
    expand_takers(cases, flag, member, [&] { return flag.items(); }, apply);
  };
  const auto whole = [&](const Flag& flag, auto member, int64_t least, int64_t most) {
    expand_takers(
        cases, flag, member, [&] { return flag.integers(least, most); },
        [&](Request& request, int64_t value) { request.spec.*member = value; });
  };
  words(options.preset, &Spec::preset, choose_preset);
  whole(options.hidden_size, &Spec::hidden_size, 1, 65536);
  whole(options.num_steps, &Spec::num_steps, 1, 65536);
  whole(options.num_layers, &Spec::num_layers, 1, 256);
  whole(options.vocab_size, &Spec::vocab_size, 3, 10'000'000);
  whole(options.width, &Spec::width, 1, 16384);
  // To a profile of a model that has no depth, it is the depth of the tree.
  if (cases[0].spec.command != "profile" ||
      std::ranges::any_of(cases, [](const Request& one) { return one.spec.depth.has_value(); }))
    whole(options.depth, &Spec::depth, 1, 256);
  words(options.dropout, &Spec::dropout, [&](Request& request, const Flag& /*item*/) {
    request.spec.dropout = parse_real(trim(options.dropout.text)).value_or(-1);
    if (request.spec.dropout < 0 || request.spec.dropout >= 1)
      throw options.dropout.unfit("one number from 0 to below 1, such as 0.5");
  });
  words(options.init_scale, &Spec::init_scale, [&](Request& request, const Flag& /*item*/) {
    request.spec.init_scale = options.init_scale.positive();
    if (request.spec.init_scale > 1e6) throw options.init_scale.unfit("at most 1e6");
  });
  words(options.activation, &Spec::activation, [](Request& request, const Flag& item) {
    std::vector<Choice> choices = choices_of(find_model(request.spec.model).activations);
    if (choices.back().name == "linear") choices.back().aliases = {"none", "identity"};
    if (!item.match(choices))
      throw item.unfit(fmt::format("{} for {}", one_of(names_of(choices)), request.spec.model));
    request.spec.activation = item.choice(choices);
  });
  expand_takers(
      cases, options.input_shape, &Spec::input_shape,
      [&] { return std::vector{shape_in(options.input_shape)}; },
      [](Request& request, const std::string& shape) {
        request.spec.input_shape = shape;
        request.spec.data = "synthetic";
      });
}

/// Flags that only a model with a certain property has a use for.
void check_uses(const std::vector<Request>& cases, const CaseOptions& options) {
  const auto check = [&](const Flag& flag, const char* takers, const auto& has_use) {
    for (const Request& request : cases) {
      if (flag.given && !has_use(find_model(request.spec.model))) throw not_for(flag, request.spec, takers);
    }
  };
  check(options.target_accuracy, "the classifiers",
        [](const Model& model) { return model.metric == "accuracy"; });
  check(options.t_max, "models on the cosine schedule",
        [](const Model& model) { return !model.recipes[0].decay; });
  for (const Flag* flag : {&options.pictures, &options.picture_steps})
    check(*flag, "image or nerf", std::mem_fn(&Model::draws));
}

}  // namespace

std::string own_name(const std::string& given) {
  std::error_code absent;
  if (!fs::exists(given, absent)) throw Error(fmt::format("'{}' does not exist; check the path", given));
  const fs::path path = fs::absolute(given).lexically_normal();
  const std::string name = (path.has_filename() ? path : path.parent_path()).filename();
  return name.find('.') == std::string::npos ? "./" + name : name;
}

Error not_for(const Flag& flag, const Spec& spec, const std::string& takers) {
  return Error(fmt::format("--{} does not apply to --model {}; it is for {}", flag.name, spec.model, takers));
}

void plan_models(std::vector<Request>& cases, const CaseOptions& options) {
  expand(cases, items_or_path(options.model), choose_model);
  if (options.init.given && cases.front().spec.model != cases.back().spec.model)
    throw Error("--init holds one model's weights; give a single --model");
  check_uses(cases, options);
  apply_model_flags(cases, options);
  if (options.data.given) expand(cases, items_or_path(options.data), choose_data);
  const auto has_own_images = [](const Request& request) {
    return !request.places.data.empty() && find_model(request.spec.model).reads == Reads::images;
  };
  if (options.label_column.given && std::ranges::none_of(cases, has_own_images))
    throw Error("--label-column is for a CSV of images; give one as --data, or drop it");
  for (Request& request : cases) {
    if (request.spec.input_shape == "") request.spec.input_shape.reset();
    if (request.spec.input_shape && request.spec.data != "synthetic")
      throw Error(
          "--input-shape makes synthetic samples, so it cannot go with other --data; drop one of them");
  }
}

}  // namespace bench::cli
