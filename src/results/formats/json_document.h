#pragma once

#include <nlohmann/json.hpp>

#include "base/files/limits.h"
#include "bench/base/error.h"
#include "bench/base/text.h"
#include "results/json.h"

namespace bench::report {

using Json = nlohmann::ordered_json;

/// Throws Error with what is wrong with the text, as "it is empty".
inline Json parse(const std::string& text) {
  if (trim(text).empty()) throw Error("it is empty");
  if (nests_deeper(text, io::kMaxJsonDepth))
    throw Error("it is nested too deeply, past {} levels", io::kMaxJsonDepth);
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    if (!trim(text.substr(0, 4096)).starts_with('{')) throw Error("it is not a JSON object");
    throw Error(error.byte >= text.size() ? "it is truncated"
                                          : fmt::format("its JSON is damaged at byte {}", error.byte));
  } catch (const Json::exception&) {
    throw Error("it holds a number that is out of range");
  }
}

}  // namespace bench::report
