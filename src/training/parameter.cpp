#include "bench/training/parameter.h"

#include "bench/base/ranges.h"

namespace bench {

ParameterOf<int64_t> whole_parameter(const std::string& flag, int64_t least, int64_t most,
                                     const std::string& help) {
  const auto read = [=](const Flag& given, const std::string& /*model*/) {
    return mapped(given.integers(least, most), [](int64_t value) { return Value(value); });
  };
  return {{flag, "LIST", help, read}};
}

ParameterOf<double> real_parameter(const std::string& flag, const std::string& help,
                                   double (*read)(const Flag&)) {
  return {{flag, "X", help, [read](const Flag& given, const std::string& /*model*/) {
             return std::vector<Value>{read(given)};
           }}};
}

double share_below_one(const Flag& flag) {
  const double share = parse_real(trim(flag.text)).value_or(-1);
  if (share < 0 || share >= 1) throw flag.unfit("one number from 0 to below 1, such as 0.5");
  return share;
}

ParameterOf<std::string> word_parameter(const std::string& flag, const std::vector<Choice>& choices,
                                        const std::string& help) {
  const auto read = [=](const Flag& given, const std::string& model) {
    return mapped(given.items(), [&](const Flag& item) {
      if (!item.match(choices)) throw item.unfit(one_of(names_of(choices)) + " for " + model);
      return Value(item.choice(choices));
    });
  };
  return {{flag, "LIST", help, read, names_of(choices)}};
}

}  // namespace bench
