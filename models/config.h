// Reads Hugging Face's config.json. Whatever changes the mathematics is honoured, or refused by name.
#pragma once

#include "data/readers/weight_files.h"
#include "transformer.h"

namespace bench::transformer {

class ConfigReader {
 public:
  /// Throws Error for another kind of model, as all of these do for a setting that is unfit.
  ConfigReader(const io::Config& config, const std::string& model_type);

  /// `absent` is what transformers takes where the file has none.
  template <class Type>
  Type get(const std::string& key, const Type& absent) const {
    const auto found = config_.settings.find(key);
    if (found == config_.settings.end()) return absent;
    if constexpr (std::same_as<Type, double>) {
      if (const auto* whole = std::get_if<int64_t>(&found->second)) return static_cast<double>(*whole);
    }
    if (!std::holds_alternative<Type>(found->second)) {
      throw Error("'{}' sets {} to something other than {}; write it as that, or download the file again",
                  config_.path.string(), key,
                  std::same_as<Type, bool>      ? "true or false"
                  : std::same_as<Type, int64_t> ? "a whole number with no quotes or point"
                  : std::same_as<Type, double>  ? "a number with no quotes"
                                                : "a text in quotes");
    }
    return std::get<Type>(found->second);
  }
  /// It must be absent, or one of these.
  void require(const std::string& key, const std::vector<Value>& values) const;
  /// The parameters that all decoders have. Those that are as usual are null.
  Values shared(double epsilon, bool tied_if_absent) const;
  Error refusal(const std::string& key) const;

 private:
  const io::Config& config_;
};

}  // namespace bench::transformer
