#include <fmt/format.h>
#include <matio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <set>
#include <utility>

#include "bench/core/error.h"
#include "bench/core/text.h"
#include "bench/core/traits.h"
#include "bench/report/formats.h"
#include "bench/report/view.h"

namespace bench::report {
namespace {

using Variable = std::unique_ptr<matvar_t, void (*)(matvar_t*)>;
using Members = std::vector<std::pair<std::string, Variable>>;

Error failure() {
  return Error("could not build the MAT file; check the free space in $TMPDIR", Exit::failed);
}

Variable own(matvar_t* variable) {
  if (variable == nullptr) throw failure();
  return {variable, Mat_VarFree};
}

/// `values` go down each column in turn.
Variable matrix(const char* name, size_t rows, size_t columns, std::vector<double> values) {
  std::array<size_t, 2> shape = {rows, columns};
  return own(Mat_VarCreate(name, MAT_C_DOUBLE, MAT_T_DOUBLE, 2, shape.data(), values.data(), 0));
}

Variable column(const std::vector<double>& values) { return matrix(nullptr, values.size(), 1, values); }

Variable characters(const std::string& raw) {
  std::string text = printable(raw);
  std::array<size_t, 2> shape = {1, character_count(text)};
  return own(Mat_VarCreate(nullptr, MAT_C_CHAR, MAT_T_UTF8, 2, shape.data(), text.data(), 0));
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

/// A 1 x N struct array. `blank` has the same members as each element.
Variable structs(const char* name, const Members& blank, std::vector<Members> elements) {
  std::vector<const char*> names;
  for (const auto& member : blank) names.push_back(member.first.c_str());
  names.push_back(nullptr);
  std::array<size_t, 2> shape = {1, elements.size()};
#if MATIO_VERSION >= 1529
  Variable array = own(Mat_VarCreateStruct2(name, 2, shape.data(), names.data()));
#else
  Variable array = own(Mat_VarCreateStruct(name, 2, shape.data(), names.data(), blank.size()));
#endif
  for (size_t i = 0; i < elements.size(); ++i) {
    for (size_t j = 0; j < blank.size(); ++j)
      Mat_VarSetStructFieldByIndex(array.get(), j, i, elements[i][j].second.release());
  }
  return array;
}

Variable record(Members members, const char* name = nullptr) {
  Members names;
  for (const auto& member : members) names.emplace_back(member.first, Variable(nullptr, Mat_VarFree));
  std::vector<Members> elements;
  elements.push_back(std::move(members));
  return structs(name, names, std::move(elements));
}

Variable record(const std::vector<Field>& fields) {
  Members members;
  for (const Field& field : fields) {
    members.emplace_back(field.name, std::holds_alternative<std::string>(field.value)
                                         ? characters(field.text())
                                         : column({number(field)}));
  }
  return record(std::move(members));
}

/// One column for each of an epoch's figures, which is what plotting wants.
Variable epoch_columns(const std::vector<Epoch>& epochs) {
  const std::vector<Field> names = fields_of(Epoch());
  std::vector<std::vector<double>> columns(names.size());
  for (const Epoch& epoch : epochs) {
    auto values = columns.begin();
    for (const Field& field : fields_of(epoch)) (values++)->push_back(number(field));
  }
  Members members;
  for (size_t i = 0; i < names.size(); ++i) members.emplace_back(names[i].name, column(columns[i]));
  return record(std::move(members));
}

Members members_of(const Result& run) {
  std::vector<std::string> notes;
  notes.reserve(run.notes.size());
  for (const Note& note : run.notes) notes.push_back(note.code + ": " + note.text);
  Members members;
  members.emplace_back("status", characters(to_string(run.status)));
  members.emplace_back("repeat", column({static_cast<double>(run.repeat)}));
  members.emplace_back("spec", record(fields_of(run.spec)));
  members.emplace_back("machine", record(fields_of(run.machine)));
  members.emplace_back("model", record(fields_of(run.model)));
  members.emplace_back("summary", record(fields_of(run.summary)));
  members.emplace_back("epochs", epoch_columns(run.epochs));
  members.emplace_back("step_loss", column(run.step_loss));
  members.emplace_back("step_ms", column(run.step_ms));
  members.emplace_back("latency_ms", column(run.latency_ms));
  members.emplace_back("notes", characters(join(notes, " | ")));
  members.emplace_back("step_stride", column({static_cast<double>(run.step_stride)}));
  return members;
}

Variable from_view(const MatVariable& variable, const char* name) {
  if (variable.members.empty()) return matrix(name, variable.rows, variable.columns, variable.values);
  Members members;
  for (const MatVariable& member : variable.members)
    members.emplace_back(member.name, from_view(member, nullptr));
  return record(std::move(members), name);
}

std::vector<Variable> variables_of(const Runs& runs) {
  std::vector<Variable> variables;
  if (const View* view = runs.empty() ? nullptr : traits_of(runs[0].spec).view) {
    for (const MatVariable& variable : view->variables(cases_of(runs)))
      variables.push_back(from_view(variable, variable.name.c_str()));
    return variables;
  }
  std::vector<Members> elements(runs.size());
  std::ranges::transform(runs, elements.begin(), members_of);
  variables.push_back(structs("runs", members_of({}), std::move(elements)));
  return variables;
}

}  // namespace

void write_mat(const io::Path& path, const Runs& runs) {
  const auto variables = variables_of(runs);
  const io::TemporaryFile draft;  // matio writes only to a file, and not atomically
  mat_t* file = Mat_CreateVer(draft.path().c_str(), nullptr, MAT_FT_MAT5);
  if (file == nullptr) throw failure();
  const bool written = std::ranges::all_of(variables, [&](const Variable& variable) {
    return Mat_VarWrite(file, variable.get(), MAT_COMPRESSION_NONE) == 0;
  });
  if (Mat_Close(file) != 0 || !written) throw failure();
  io::replace_file(path, io::read_file(draft.path(), SIZE_MAX));
}

}  // namespace bench::report
