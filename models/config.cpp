#include "config.h"

#include "bench/base/ranges.h"
#include "results/json.h"

namespace bench::transformer {

ConfigReader::ConfigReader(const io::Config& config, const std::string& model_type) : config_(config) {
  const std::string found = get("model_type", model_type);
  if (found != model_type) {
    throw Error("'{}' has the model_type {}, not {}; {}", config.path.string(), found, model_type,
                found == "gpt2" || found == "llama"
                    ? "give --model " + found
                    : "export that model with torch.export, and give it as --model");
  }
  for (const auto& [key, value] : config.settings) {
    if (key.starts_with("quantization_config.") || key.starts_with("pruned_heads.")) throw refusal(key);
  }
}

void ConfigReader::require(const std::string& key, const std::vector<Value>& values) const {
  if (config_.settings.contains(key) && !contains(values, config_.settings.at(key))) throw refusal(key);
}

Values ConfigReader::shared(double epsilon, bool tied_if_absent) const {
  return {{kNormEpsilon.key(), epsilon == kUsualEpsilon ? Value() : epsilon},
          {kHead.key(), get("tie_word_embeddings", tied_if_absent) ? Value() : std::string("untied")}};
}

Error ConfigReader::refusal(const std::string& key) const {
  return Error(
      "'{}' sets {} to {}, which bench cannot honour; export the model with torch.export, and give it as "
      "--model",
      config_.path.string(), key, Field{key, config_.settings.at(key)}.text());
}

}  // namespace bench::transformer
