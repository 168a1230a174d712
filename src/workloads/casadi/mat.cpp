#include <fmt/format.h>

#include "bench/base/text.h"
#include "cells.h"

namespace bench::function {
namespace {

/// A name that MATLAB takes for a variable, and that is not yet `taken`.
std::string variable_name(const std::string& function, std::set<std::string>& taken) {
  std::string name = replace_all(replace_all(function, ".casadi", ""), "./", "").substr(0, 50);
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  if (name.empty() || std::isalpha(name[0]) == 0) name = "n_" + name;
  std::string unique = name;
  for (int number = 2; !taken.insert(unique).second; ++number) unique = fmt::format("{}_{}", name, number);
  return unique;
}

/// Batch sizes x timed calls, in seconds, with NaN for those that were not made.
std::vector<double> call_seconds(const FunctionCells& cells, const std::set<int64_t>& batches,
                                 const char* method, size_t calls) {
  std::vector<double> seconds(batches.size() * calls, NAN);
  size_t row = 0;
  for (const int64_t batch : batches) {
    const Case* cell = cells.find(batch, method);
    size_t at = row++;
    for (const Result* run : cell != nullptr ? cell->runs : std::vector<const Result*>()) {
      if (run->has_note(kPaused)) continue;
      for (const double step_ms : run->step_ms)
        seconds.at(std::exchange(at, at + batches.size())) = step_ms / 1e3;
    }
  }
  return seconds;
}

}  // namespace

std::vector<report::MatVariable> mat_variables(const std::vector<Case>& cases) {
  std::set<int64_t> batches;
  size_t calls = 0;
  for (const Case& one : cases) {
    batches.insert(one.spec().batch_size);
    size_t asked = 0;
    for (const Result* run : one.runs)
      asked += std::max<size_t>(std::clamp<int64_t>(run->spec.steps.value_or(0), 0, 1'000'000),
                                run->step_ms.size());
    calls = std::max(calls, asked);
  }
  std::vector<report::MatVariable> variables;
  std::vector<double> instructions;
  std::set<std::string> taken = {"N_ENVS_SWEEP", "N_INSTRUCTIONS"};
  for (const FunctionCells& cells : functions_of(cases)) {
    variables.push_back({variable_name(cells.typical->spec.model, taken), 1, 1});
    for (const Method& method : kMethods)
      variables.back().members.push_back(
          {method.mat_field, batches.size(), calls, call_seconds(cells, batches, method.name, calls)});
    const auto count = cells.typical->model.instructions;
    instructions.push_back(count ? static_cast<double>(*count) : NAN);
  }
  variables.push_back({"N_ENVS_SWEEP", 1, batches.size(), {batches.begin(), batches.end()}});
  variables.push_back({"N_INSTRUCTIONS", 1, instructions.size(), instructions});
  return variables;
}

}  // namespace bench::function
