#include <matio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "bench/base/error.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/results/traits.h"
#include "formats.h"
#include "results/text/view.h"

namespace bench::report {
namespace {

using Variable = std::unique_ptr<matvar_t, void (*)(matvar_t*)>;
using Members = std::vector<MatVariable>;

Error failure() {
  return Error("could not build the MAT file; check the free space in $TMPDIR", Exit::failed);
}

Variable own(matvar_t* variable) {
  if (variable == nullptr) throw failure();
  return {variable, Mat_VarFree};
}

Variable to_matio(const MatVariable& from, const char* name) {
  std::array<size_t, 2> shape = {from.rows, from.columns};
  if (from.text) {
    std::string text = printable(*from.text);
    shape = {1, character_count(text)};
    return own(Mat_VarCreate(name, MAT_C_CHAR, MAT_T_UTF8, 2, shape.data(), text.data(), 0));
  }
  if (std::vector<double> values = from.values; from.members.empty())
    return own(Mat_VarCreate(name, MAT_C_DOUBLE, MAT_T_DOUBLE, 2, shape.data(), values.data(), 0));
  const size_t fields = from.members.size() / std::max<size_t>(from.columns, 1);
  auto names =
      mapped(std::span(from.members).first(fields), [](const auto& one) { return one.name.c_str(); });
  names.push_back(nullptr);
#if MATIO_VERSION >= 1529
  Variable array = own(Mat_VarCreateStruct2(name, 2, shape.data(), names.data()));
#else
  Variable array = own(Mat_VarCreateStruct(name, 2, shape.data(), names.data(), fields));
#endif
  for (size_t i = 0; i < fields * from.columns; ++i)
    Mat_VarSetStructFieldByIndex(array.get(), i % fields, i / fields,
                                 to_matio(from.members[i], nullptr).release());
  return array;
}

MatVariable column(const std::string& name, const std::vector<double>& values) {
  return {name, values.size(), 1, values};
}

/// MATLAB's null is NaN.
double number(const Field& field) {
  return std::visit(
      []<class T>(const T& value) -> double {
        if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(value);
        return NAN;
      },
      field.value);
}

MatVariable record(const char* name, const std::vector<Field>& fields) {
  const auto member = [](const Field& field) {
    return std::holds_alternative<std::string>(field.value)
               ? MatVariable{.name = field.name, .text = field.text()}
               : column(field.name, {number(field)});
  };
  return {.name = name, .rows = 1, .columns = 1, .members = mapped(fields, member)};
}

Members members_of(const Result& run) {
  MatVariable epochs = record("epochs", fields_of(Epoch()));  // a column for each figure, as plotting wants
  const auto rows = mapped(run.epochs, fields_of<Epoch>);
  for (size_t i = 0; i < epochs.members.size(); ++i)
    epochs.members[i] =
        column(epochs.members[i].name, mapped(rows, [&](const auto& row) { return number(row[i]); }));
  const auto notes = mapped(run.notes, [](const Note& note) { return note.code + ": " + note.text; });
  return {{.name = "status", .text = to_string(run.status)},
          column("repeat", {static_cast<double>(run.repeat)}),
          record("spec", fields_of(run.spec)),
          record("machine", fields_of(run.machine)),
          record("model", fields_of(run.model)),
          record("summary", fields_of(run.summary)),
          epochs,
          column("step_loss", run.step_loss),
          column("step_ms", run.step_ms),
          column("latency_ms", run.latency_ms),
          {.name = "notes", .text = join(notes, " | ")},
          column("step_stride", {static_cast<double>(run.step_stride)}),
          {.name = "date", .text = run.date.value_or("")},
          column("price", {run.price.value_or(NAN)}),
          {.name = "currency", .text = run.currency.value_or("")}};
}

Members variables_of(const Runs& runs) {
  if (const View* view = runs.empty() ? nullptr : traits_of(runs[0].spec).view)
    return view->variables(cases_of(runs));
  MatVariable all{.name = "runs",
                  .rows = 1,
                  .columns = runs.size(),
                  .members = runs.empty() ? members_of({}) : Members()};
  for (const Result& run : runs) std::ranges::move(members_of(run), std::back_inserter(all.members));
  return {all};
}

}  // namespace

std::string mat_file(const Runs& runs) {
  const auto variables =
      mapped(variables_of(runs), [](const auto& one) { return to_matio(one, one.name.c_str()); });
  const io::TemporaryFile draft;  // matio writes only to a file, and not atomically
  const std::string header = fmt::format("MATLAB 5.0 MAT-file, written by bench with libmatio, from {}",
                                         has_gpu_run(runs) ? "cuda:N" : "a CPU");
  mat_t* file = Mat_CreateVer(draft.path().c_str(), header.c_str(), MAT_FT_MAT5);
  if (file == nullptr) throw failure();
  const bool written = std::ranges::all_of(variables, [&](const Variable& variable) {
    return Mat_VarWrite(file, variable.get(), MAT_COMPRESSION_NONE) == 0;
  });
  if (Mat_Close(file) != 0 || !written) throw failure();
  return io::read_file(draft.path(), SIZE_MAX);
}

}  // namespace bench::report
