#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "cells.h"
#include "results/text/table.h"

namespace bench::function {
namespace {

using namespace report;

std::string cell_text(const FunctionCells& cells, int64_t batch, const std::string& method,
                      const Display& display) {
  const Case* cell = cells.find(batch, method);
  if (cell == nullptr) return "-";
  if (!cell->speed()) return outcome_of(cell->typical());
  const Reading serial = method == "serial" ? std::nullopt : cells.speed(batch, "serial");
  return display.rate(cell->speed()) +
         (serial ? fmt::format(" ({}x)", ratio_text(*cell->speed() / *serial)) : "") +
         (cell->warnings().empty() ? "" : " *");
}

/// The largest of a figure over a method's cells.
Reading most_of(const FunctionCells& cells, const std::string& method, Reading Summary::* figure) {
  Reading most;
  for (const auto& [batch, row] : cells.by_batch) {
    if (!row.contains(method)) continue;
    for (const Result* run : row.at(method)->runs) most = std::max(most, run->summary.*figure);
  }
  return most;
}

Table table_of(const FunctionCells& cells, const Display& display) {
  const auto row_of = [&](const std::string& name, const auto& text) {
    std::vector<std::string> row = {name};
    for (const std::string& method : cells.methods) row.push_back(text(method));
    return row;
  };
  Table table(row_of("batch",
                     [&](const std::string& method) {
                       const Case* first = cells.find(cells.by_batch.begin()->first, method);
                       return method == "tensor" && first != nullptr
                                  ? "tensor on " + to_string(first->spec().device)
                                  : method;
                     }),
              1);
  for (const auto& entry : cells.by_batch)
    table.add(row_of(std::to_string(entry.first), [&](const std::string& method) {
      return cell_text(cells, entry.first, method, display);
    }));
  table.add(row_of("max error", [&](const std::string& method) {
    const Reading error = most_of(cells, method, &Summary::max_error);
    return error ? fmt::format("{:.1e}", *error) : "-";
  }));
  table.add(row_of("compile s", [&](const std::string& method) {
    return figure(most_of(cells, method, &Summary::compile_s), 3);
  }));
  table.add(row_of("warm-up s", [&](const std::string& method) {
    return figure(most_of(cells, method, &Summary::warmup_s), 3);
  }));
  return table;
}

}  // namespace

const Case* FunctionCells::find(int64_t batch, const std::string& method) const {
  const auto row = by_batch.find(batch);
  return row != by_batch.end() && row->second.contains(method) ? row->second.at(method) : nullptr;
}

std::set<std::string> FunctionCells::warnings() const {
  std::set<std::string> all;
  for (const auto& [batch, row] : by_batch) {
    for (const auto& [method, cell] : row) {
      if (cell->speed()) all.merge(cell->warnings());
    }
  }
  return all;
}

std::vector<FunctionCells> functions_of(const std::vector<Case>& cases) {
  std::vector<FunctionCells> functions;
  for (const Case& one : cases) {
    auto cells = std::ranges::find(functions, one.spec().model,
                                   [](const FunctionCells& other) { return other.typical->spec.model; });
    if (cells == functions.end()) cells = functions.insert(cells, {&one.typical()});
    if (!cells->typical->model.instructions) cells->typical = &one.typical();
    const std::string method = method_of(one.spec());
    add_once(cells->methods, method);
    cells->by_batch[one.spec().batch_size][method] = &one;
  }
  return functions;
}

std::string function_tables(const std::vector<Case>& cases, const Display& display) {
  const bool markdown = display.markdown;
  std::set<std::string> places;
  std::set<std::string> skipped;
  for (const Case& one : cases) {
    if (method_of(one.spec()) != "serial" || cases.size() == 1) places.insert(device_title(one.typical()));
    for (const Note& note : one.typical().notes) {
      if (note.code == "skipped") skipped.insert(note.text);
    }
  }
  std::string text = paragraph(
      {"Evaluations/s in float64, and the speed-up over serial", join({places.begin(), places.end()}, "; ")},
      markdown);
  for (const FunctionCells& cells : functions_of(cases)) {
    const Table table = table_of(cells, display);
    const std::optional<int64_t> count = cells.typical->model.instructions;
    const std::set<std::string> warnings = cells.warnings();
    text += "\n" +
            paragraph({fmt::format("{}: {} instructions", cells.typical->spec.model,
                                   count ? rate(static_cast<double>(*count)) : "?")},
                      markdown) +
            (markdown ? "\n" + table.markdown() + "\n" : table.text(display.columns)) +
            paragraph({warnings.empty() ? ""
                       : display.full() ? "* warnings: " + join({warnings.begin(), warnings.end()}, ", ")
                                        : "* " + warnings_in_words(warnings)},
                      markdown) +
            paragraph(crossovers_of(cells), markdown);
  }
  return skipped.empty() ? text : text + "\n" + paragraph({skipped.begin(), skipped.end()}, markdown);
}

}  // namespace bench::function
