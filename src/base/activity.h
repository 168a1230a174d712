// What the program is busy with, for the one line that shows it. A worker passes it on to its parent.
#pragma once

#include <functional>
#include <string>

namespace bench {

/// None under --quiet.
inline std::function<void(const std::string& activity)> activity_listener;
/// Goes before each activity, as "[3/24] " does in a sweep.
inline std::string activity_stage;

inline void announce(const std::string& activity) {
  if (activity_listener) activity_listener(activity_stage + activity);
}

}  // namespace bench
