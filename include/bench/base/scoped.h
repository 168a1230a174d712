#pragma once

#include <utility>

namespace bench {

/// A base for whatever undoes something when it goes, and so may not be copied.
struct Uncopyable {
  Uncopyable() = default;
  Uncopyable(const Uncopyable&) = delete;
  Uncopyable& operator=(const Uncopyable&) = delete;
};

/// Gives a variable a value until the end of the scope.
template <class T>
class Scoped : Uncopyable {
 public:
  Scoped(T& variable, T value) : variable_(variable), previous_(std::exchange(variable, std::move(value))) {}
  ~Scoped() { variable_ = previous_; }

 private:
  T& variable_;
  T previous_;
};

/// Calls a function at the end of the scope.
template <class Function>
class ScopeExit : Uncopyable {
 public:
  explicit ScopeExit(Function function) : function_(std::move(function)) {}
  ~ScopeExit() { function_(); }

 private:
  Function function_;
};

}  // namespace bench
