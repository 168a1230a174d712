#pragma once

#include "bench/base/flag.h"
#include "bench/results/request.h"

namespace bench {

/// Throws Error for more than kMaxRuns.
void check_case_count(size_t count);

/// Replaces each case by one for every value.
template <class Value, class Apply>
void expand(std::vector<Request>& cases, const std::vector<Value>& values, const Apply& apply) {
  check_case_count(cases.size() * values.size());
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

/// What results call the user's file: its name without the folder, with a dot to tell it from bench's own.
std::string own_name(const std::string& given);

}  // namespace bench
