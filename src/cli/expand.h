#pragma once

#include <fmt/format.h>

#include "bench/core/observer.h"
#include "flag.h"

namespace bench::cli {

/// Replaces each case by one for every value.
template <class Value, class Apply>
void expand(std::vector<Request>& cases, const std::vector<Value>& values, const Apply& apply) {
  if (cases.size() * values.size() > kMaxRuns)
    throw Error(fmt::format("the lists make more than {} cases; shorten them", kMaxRuns));
  std::vector<Request> expanded;
  for (const Request& request : cases) {
    for (const Value& value : values) apply(expanded.emplace_back(request), value);
  }
  cases = std::move(expanded);
}

template <class Value>
void vary(std::vector<Request>& cases, Value Spec::* field, const std::vector<Value>& values) {
  expand(cases, values, [&](Request& request, const Value& value) { request.spec.*field = value; });
}

/// Cases can coincide, as cpu and cuda do on a machine without a GPU. The one that stays gets both's notes.
std::vector<Request> distinct(const std::vector<Request>& cases);

}  // namespace bench::cli
