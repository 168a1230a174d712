#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/results/hardware.h"
#include "bench/results/observer.h"
#include "bench/results/request.h"

namespace bench {

/// A record of this part as one line of JSON.
template <class Record>
std::string to_json(const Record& record);

/// The reverse. Unknown keys are ignored and absent ones keep their defaults; a wrong type throws Error.
template <class Record>
Record from_json(std::string_view text);

/// Whether JSON text nests more than `levels` deep.
bool nests_deeper(std::string_view text, int levels);

/// What a Spec's field means when two runs are set side by side.
enum class Role {
  work,     // other values are other work: part of the key that matches cases
  setting,  // the same work done with other resources, or for longer: reported when it differs
  name,     // changes nothing that is measured
};

/// One plain member of a record, or a parameter, for tables and comparisons.
struct Field {
  std::string name;
  Value value;
  Role role = Role::name;

  /// The value at full precision; empty for null.
  std::string text() const;
};

/// For Spec, Machine, ModelFacts, Epoch and Summary.
template <class Record>
std::vector<Field> fields_of(const Record& record);

}  // namespace bench
