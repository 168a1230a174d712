#include "bench/base/error.h"
#include "workloads/casadi/casadi.h"

namespace bench::function {

std::string casadi_problem() {
  return "this bench was built without CasADi; install it and build again, as scripts/run does";
}

std::unique_ptr<Function> load(const io::Path& /*path*/) { throw Error(casadi_problem()); }

std::unique_ptr<Function> builtin(const std::string& /*name*/) { throw Error(casadi_problem()); }

Libraries libraries() { return {{"CasADi", std::nullopt}}; }

}  // namespace bench::function
