// Telling Specs apart by their fields, and naming them.
#pragma once

#include "results/json.h"

namespace bench {

using FieldNames = std::vector<std::string>;

/// `spec` with a null for each parameter that only the others have, so that it has all their fields.
Spec with_keys_of(Spec spec, const std::vector<Spec>& others);
/// The fields that define the work of any of the specs.
FieldNames work_fields(const std::vector<Spec>& specs);
/// The fields that are the models' own parameters.
FieldNames parameter_names(const std::vector<Spec>& specs);
/// Those of `fields` in which the specs differ.
FieldNames varying_fields(const std::vector<Spec>& specs, FieldNames fields);
FieldNames without(FieldNames fields, const FieldNames& unwanted);
std::map<std::string, std::string> values_of(const Spec& spec);

/// `fields`, followed by as few others as tell the specs of each group apart. One that only follows another,
/// as lr follows the optimizer, is left out, and so are the `excluded`.
FieldNames distinguishing_fields(const std::vector<std::vector<Spec>>& groups, FieldNames fields = {},
                                 const FieldNames& excluded = {});

/// "lenet tuned batch_size=64".
std::string describe(const Spec& spec, const FieldNames& fields);

}  // namespace bench
