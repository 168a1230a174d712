#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>

namespace bench {

enum class Exit { ok = 0, failed = 1, bad_input = 2, regression = 3, interrupted = 130 };

/// A failure that the user can act on: one line that names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, Exit status = Exit::bad_input)
      : std::runtime_error(message), status_(status) {}
  /// These two format the message.
  template <class... Parts>
  Error(Exit status, fmt::format_string<const Parts&...> text, const Parts&... parts)
      : Error(fmt::format(text, parts...), status) {}
  template <class... Parts>
    requires(sizeof...(Parts) > 0 && !(std::same_as<Parts, Exit> || ...))
  Error(fmt::format_string<const Parts&...> text, const Parts&... parts)
      : Error(fmt::format(text, parts...)) {}
  Exit status() const { return status_; }
  /// A parser may leave that to its caller. It follows the cause and a semicolon.
  bool has_remedy() const { return std::string_view(what()).find("; ") != std::string_view::npos; }

 private:
  Exit status_;
};

}  // namespace bench
