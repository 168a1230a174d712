// Makes text safe to publish.
#pragma once

#include <string>
#include <string_view>

namespace bench::io {

/// Hides the user and password of each URL.
std::string without_passwords(std::string_view text);

/// For a command line. It also hides what variables are set to, unless that is a small number, the values of
/// flags that are named for a secret, and tokens that show what they are.
std::string without_secrets(std::string_view command);

/// Leaves only the last part of each path that is in quotes or absolute.
std::string without_folders(std::string_view text);

}  // namespace bench::io
