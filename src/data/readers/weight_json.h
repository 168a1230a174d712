#pragma once

#include <nlohmann/json.hpp>

#include "base/files/limits.h"
#include "bench/base/text.h"
#include "results/json.h"
#include "weight_files.h"

namespace bench::io {

using Json = nlohmann::json;

inline constexpr const char* kIndexEnding = ".safetensors.index.json";

inline bool is_index(const Path& path) { return lower(path.string()).ends_with(kIndexEnding); }

inline Json object_in(const std::string& text, const Path& path) {
  Json json =
      nests_deeper(text, kMaxJsonDepth) ? Json() : Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) throw Error("'{}' has damaged JSON; copy or download it again", path.string());
  return json;
}

}  // namespace bench::io
