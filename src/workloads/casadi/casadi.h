// Implemented by library/ or no_library/. CasADi's headers cannot share a source file
// with LibTorch's, so none of its types is here.
#pragma once

#include <memory>

#include "backends/cpu/kernels/algorithm.h"
#include "bench/base/files.h"
#include "results/version.h"

namespace bench::function {

/// One instance's inputs or outputs: the nonzeros of each.
using Instance = std::vector<std::vector<double>>;

class Function {
 public:
  virtual ~Function() = default;
  virtual const kernels::Algorithm& algorithm() const = 0;
  /// Seeded values from 0.1 to 0.9. Matrices get a strong diagonal, so that solving with them is
  /// well-conditioned.
  virtual Instance sample(int64_t instance) const = 0;
  /// By CasADi itself.
  virtual Instance evaluate(const Instance& inputs) const = 0;
  /// CasADi's C for it, as a function named kEntry. None of the user's names is in it.
  virtual std::string c_source() const = 0;
};

inline constexpr const char* kEntry = "evaluate";

/// The built-in functions, named for about how many instructions they have.
inline const std::vector<std::string> kBuiltins = {"1e1", "1e2", "1e3", "1e4", "1e5"};

/// Both throw Error, also for an operation that the methods lack.
std::unique_ptr<Function> load(const io::Path& path);
std::unique_ptr<Function> builtin(const std::string& name);

/// Why functions cannot be used; empty if they can.
std::string casadi_problem();
Libraries libraries();

}  // namespace bench::function
