// Which operators an archive may call, and how its arguments meet theirs.
#pragma once

#include "program.h"

namespace bench::exported {

/// Checks of the export's own types and sizes, which no longer hold in another precision or on another
/// device.
bool is_export_check(const std::string& target);

/// `target` is as the archive names it. The node has no module or outputs yet. Throws Error.
Node bind_operator(const std::string& target, const std::vector<std::pair<std::string, Argument>>& given);

/// Lets the network's mode decide a node's dropout and BatchNorm, and records the mode that it had.
void free_mode(Node& node, Program& program);

/// A number becomes a tensor or a real where the operator wants that.
c10::IValue as_wanted(c10::IValue value, const c10::TypePtr& type);

bool is_recurrent(const Node& node);

}  // namespace bench::exported
