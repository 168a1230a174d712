#include "bench/nn/parameter.h"

namespace bench {

ParameterOf<int64_t> whole_parameter(const std::string& flag, int64_t least, int64_t most,
                                     const std::string& help) {
  const auto read = [=](const Flag& given, const std::string& /*model*/) {
    const std::vector<int64_t> values = given.integers(least, most);
    return std::vector<Value>(values.begin(), values.end());
  };
  return {{flag, "LIST", help, read}};
}

ParameterOf<double> real_parameter(const std::string& flag, const std::string& help,
                                   double (*read)(const Flag&)) {
  return {{flag, "X", help, [read](const Flag& given, const std::string& /*model*/) {
             return std::vector<Value>{read(given)};
           }}};
}

ParameterOf<std::string> word_parameter(const std::string& flag, const std::vector<Choice>& choices,
                                        const std::string& help) {
  const auto read = [=](const Flag& given, const std::string& model) {
    std::vector<Value> values;
    for (const Flag& item : given.items()) {
      if (!item.match(choices)) throw item.unfit(one_of(names_of(choices)) + " for " + model);
      values.emplace_back(item.choice(choices));
    }
    return values;
  };
  return {{flag, "LIST", help, read, names_of(choices)}};
}

}  // namespace bench
