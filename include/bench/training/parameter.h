#pragma once

#include <functional>

#include "bench/base/flag.h"
#include "bench/base/text.h"
#include "bench/results/spec.h"

namespace bench {

/// A model's own flag. Its help, completion, config line, sweeps, key in results and part in matching cases
/// all follow from this. A model takes those to which its recipes give a default.
struct Parameter {
  std::string flag, placeholder, help;
  /// The values that were asked for. Throws Error.
  std::function<std::vector<Value>(const Flag& given, const std::string& model)> read;
  std::vector<std::string> words;  // for a shell to complete
  bool makes_data = false;         // giving it stands for --data synthetic
  bool shapes = false;             // weights are for one value of it, which --save keeps and --init sets

  std::string key() const { return replace_all(flag, "-", "_"); }
};

struct Default {
  Parameter parameter;
  Value value;  // null leaves it out unless it is given
};

template <class Type>
struct ParameterOf : Parameter {
  Type of(const Spec& spec) const { return spec.parameter<Type>(key()).value(); }
  Default is(Type value) const { return {*this, std::move(value)}; }
};

template <class Type>
ParameterOf<Type> shaping(ParameterOf<Type> parameter) {
  parameter.shapes = true;
  return parameter;
}

ParameterOf<int64_t> whole_parameter(const std::string& flag, int64_t least, int64_t most,
                                     const std::string& help);
/// It takes one value, which `read` checks.
ParameterOf<double> real_parameter(const std::string& flag, const std::string& help,
                                   double (*read)(const Flag&));
/// For a real parameter such as dropout.
double share_below_one(const Flag& flag);
/// The one that is named kPreset chooses among a model's recipes.
ParameterOf<std::string> word_parameter(const std::string& flag, const std::vector<Choice>& choices,
                                        const std::string& help);
inline constexpr const char* kPreset = "preset";
/// The rows of a table of positions, which no window may exceed.
inline constexpr const char* kPositionsKey = "n_positions";

}  // namespace bench
