#include "failure.h"

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <regex>

#include "bench/base/error.h"
#include "bench/base/text.h"

namespace bench {

std::string failure_text(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  const auto lines =
      split(trim(from_torch != nullptr ? from_torch->what_without_backtrace() : error.what()), '\n');
  if (lines[0].find("TorchScript interpreter") == std::string::npos) return lines[0];
  // TorchScript puts the cause after its traceback, and CUDA puts lines of advice after the cause.
  const std::regex cause(R"(^[\w.]*(Error|Exception): )");
  const auto found = std::find_if(lines.rbegin(), lines.rend(),
                                  [&](const std::string& line) { return std::regex_search(line, cause); });
  return found != lines.rend() ? *found : lines.back();
}

bool is_from_allocator(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
      dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr)
    return true;
  // TorchScript's interpreter, which runs a module's __setstate__ as it loads, keeps only an error's text.
  const std::regex opening(R"((RuntimeError: )?(std::bad_alloc|CUDA ((driver )?error: )?out of memory|)"
                           R"(\[enforce fail at alloc_cpu.{0,80}DefaultCPUAllocator))");
  return std::regex_search(failure_text(error).c_str(), opening, std::regex_constants::match_continuous);
}

bool is_out_of_memory(const std::exception& error) {
  if (is_from_allocator(error)) return true;
  const auto* ours = dynamic_cast<const Error*>(&error);
  if (ours != nullptr && ours->status() == Exit::bad_input) return false;  // it quotes the user's names
  // cuDNN, cuBLAS, oneDNN, TorchScript and the loader's workers have wordings of their own.
  const std::string text = lower(failure_text(error));
  return std::ranges::any_of(
      std::array{"out of memory", "can't allocate memory", "bad_alloc", "alloc_failed"},
      [&](const char* sign) { return text.find(sign) != std::string::npos; });
}

}  // namespace bench
