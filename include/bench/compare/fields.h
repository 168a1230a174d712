// Telling Specs apart by their fields, and naming them.
#pragma once

#include "bench/core/json.h"

namespace bench {

using FieldNames = std::vector<std::string>;

/// `spec` with a null for each parameter that only the others have, so that it has all their fields.
Spec with_keys_of(Spec spec, const std::vector<Spec>& others);
/// The fields that are the models' own parameters.
FieldNames parameter_names(const std::vector<Spec>& specs);
/// Whether the specs differ in that field.
bool varies(const std::vector<Spec>& specs, const std::string& field);
std::map<std::string, std::string> values_of(const Spec& spec);

/// `fields`, followed by as few others as tell the specs of each group apart. One that only follows another,
/// as lr follows the optimizer, is left out, and so are the `excluded`.
FieldNames distinguishing_fields(const std::vector<std::vector<Spec>>& groups, FieldNames fields = {},
                                 const FieldNames& excluded = {});

/// "lenet tuned batch_size=64".
std::string describe(const Spec& spec, const FieldNames& fields);

}  // namespace bench
