#include <algorithm>
#include <set>

#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "bench/results/traits.h"
#include "fields.h"

namespace bench {

Spec with_keys_of(Spec spec, const std::vector<Spec>& others) {
  for (const Spec& other : others) {
    for (const auto& [name, value] : other.parameters) spec.parameters.try_emplace(name);
  }
  return spec;
}

FieldNames work_fields(const std::vector<Spec>& specs) {
  std::vector<Field> fields = fields_of(with_keys_of({}, specs));
  std::erase_if(fields, [](const Field& field) { return field.role != Role::work; });
  return mapped(fields, &Field::name);
}

FieldNames parameter_names(const std::vector<Spec>& specs) {
  const Spec all = with_keys_of({}, specs);
  FieldNames names = work_fields({all});
  std::erase_if(names, [&](const std::string& name) { return !all.parameters.contains(name); });
  return names;
}

FieldNames varying_fields(const std::vector<Spec>& specs, FieldNames fields) {
  auto values = mapped(specs, values_of);
  std::erase_if(fields, [&](const std::string& field) {
    return std::ranges::all_of(values, [&](auto& own) { return own[field] == values[0][field]; });
  });
  return fields;
}

FieldNames without(FieldNames fields, const FieldNames& unwanted) {
  std::erase_if(fields, [&](const std::string& field) { return contains(unwanted, field); });
  return fields;
}

std::map<std::string, std::string> values_of(const Spec& spec) {
  std::map<std::string, std::string> values;
  for (const Field& field : fields_of(spec)) values[field.name] = field.text();
  return values;
}

FieldNames distinguishing_fields(const std::vector<std::vector<Spec>>& groups, FieldNames fields,
                                 const FieldNames& excluded) {
  std::vector<std::pair<size_t, std::map<std::string, std::string>>> specs;
  Spec all;
  for (size_t group = 0; group < groups.size(); ++group) {
    all = with_keys_of(all, groups[group]);
    for (const Spec& spec : groups[group]) specs.emplace_back(group, values_of(spec));
  }
  const auto distinct = [&] {
    std::set<std::vector<std::string>> keys;
    for (auto& [group, values] : specs) {
      std::vector<std::string> key = {std::to_string(group)};
      for (const std::string& field : fields) key.push_back(values[field]);
      keys.insert(key);
    }
    return keys.size();
  };
  size_t count = distinct();
  for (const Field& field : fields_of(all)) {
    if (count == specs.size() || contains(excluded, field.name)) continue;
    fields.push_back(field.name);
    const size_t with_field = distinct();
    if (with_field == count) fields.pop_back();
    count = with_field;
  }
  return fields;
}

std::string describe(const Spec& spec, const FieldNames& fields) {
  static const std::set<std::string> self_evident = {"command", "model",     "data",      "device",
                                                     "engine",  "precision", "optimizer", "method"};
  static const Values usual = {{"ranks", int64_t{1}},      {"scaling", "strong"},    {"independent", false},
                               {"accumulate", int64_t{1}}, {"checkpointing", "off"}, {"lora", int64_t{0}},
                               {"weights", "fp32"},        {"shard", "none"},        {"exchange", "fp32"}};
  std::vector<std::string> words;
  for (const Field& field : fields_of(spec)) {
    if (!contains(fields, field.name) || field.text().empty()) continue;
    if (fields.size() > 3 && usual.contains(field.name) && usual.at(field.name) == field.value) continue;
    if (spec.device.is_host() && contains(FieldNames{"device", "batch_size", "threads", "ranks"}, field.name))
      continue;
    if (field.name == "optimizer" && !traits_of(spec).trains) continue;
    words.push_back(self_evident.contains(field.name) ? field.text() : field.name + "=" + field.text());
  }
  return join(words, " ");
}

}  // namespace bench
