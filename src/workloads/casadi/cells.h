// A cell is one function, method and batch size. These run one, and show many.
#pragma once

#include <array>
#include <set>

#include "bench/base/ranges.h"
#include "bench/workloads/workload.h"
#include "results/text/view.h"

namespace bench::function {

/// Checks the Spec's method against CasADi at its batch size, then times it. With a batch size of 0 it only
/// loads the function and describes it.
void run_cell(const Run& run);

inline std::string method_of(const Spec& spec) { return spec.parameter<std::string>("method").value_or(""); }

struct Method {
  const char* name;
  const char* mat_field;  // as CusADi's benchmark calls it
};

inline constexpr std::array<Method, 7> kMethods = {{{"serial", "serial_cpu"},
                                                    {"parallel", "parallel_cpu"},
                                                    {"simd", "simd_cpu"},
                                                    {"tensor", "pytorch"},
                                                    {"cuda", "cusadi"},
                                                    {"serial-transfer", "serial_cpu_transfer"},
                                                    {"parallel-transfer", "parallel_cpu_transfer"}}};

inline const auto kMethodNames = mapped(kMethods, [](const Method& one) { return std::string(one.name); });

/// One function's cells.
struct FunctionCells {
  const Result* typical;
  std::vector<std::string> methods;
  std::map<int64_t, std::map<std::string, const Case*>> by_batch;

  const Case* find(int64_t batch, const std::string& method) const;
  Reading speed(int64_t batch, const std::string& method) const {
    const Case* cell = find(batch, method);
    return cell != nullptr ? cell->speed() : std::nullopt;
  }
  /// Of the cells that have a figure.
  std::set<std::string> warnings() const;
};
std::vector<FunctionCells> functions_of(const std::vector<Case>& cases);

/// For each function and method, the batch size from which it is faster than serial.
std::vector<std::string> crossovers(const std::vector<Case>& cases);
std::vector<std::string> crossovers_of(const FunctionCells& cells);

/// For each function, evaluations/s and the speed-up over serial, by batch size and method.
std::string function_tables(const std::vector<Case>& cases, const report::Display& display);
/// The layout of CusADi's benchmark.
std::vector<report::MatVariable> mat_variables(const std::vector<Case>& cases);

}  // namespace bench::function
