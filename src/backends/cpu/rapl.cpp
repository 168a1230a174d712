#include "rapl.h"
#include "bench/base/text.h"
#include "bench/device/sensor.h"

namespace bench {
namespace {

Reading joules_in(const io::Path& file) {
  const Reading microjoules = parse_real(trim(io::read_if_present(file)));
  return microjoules ? Reading(*microjoules / 1e6) : std::nullopt;
}

class Rapl : public Sensor {
 public:
  struct Package {
    io::Path counter;
    double range_j;
    double last_j;
  };

  explicit Rapl(std::vector<Package> packages) : packages_(std::move(packages)) {}

  std::string name() const override { return "RAPL"; }

  SensorReading read() override {
    for (Package& package : packages_) {
      const Reading now_j = joules_in(package.counter);
      if (!now_j) return {};
      total_j_ += *now_j - package.last_j + (*now_j < package.last_j ? package.range_j : 0);  // counters wrap
      package.last_j = *now_j;
    }
    return {.energy_j = total_j_};
  }

 private:
  std::vector<Package> packages_;
  double total_j_ = 0;
};

}  // namespace

std::unique_ptr<Sensor> open_rapl(const io::Path& powercap) {
  std::vector<Rapl::Package> packages;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(powercap, absent)) {
    const io::Path& zone = entry.path();
    // The other zones are parts of a package, the whole platform, or a package again through another driver.
    if (!zone.filename().string().starts_with("intel-rapl:") ||
        !io::read_if_present(zone / "name").starts_with("package"))
      continue;
    const Reading now_j = joules_in(zone / "energy_uj");
    const Reading range_j = joules_in(zone / "max_energy_range_uj");
    if (!now_j || !range_j) return nullptr;
    packages.push_back({zone / "energy_uj", *range_j, *now_j});
  }
  return packages.empty() ? nullptr : std::make_unique<Rapl>(std::move(packages));
}

}  // namespace bench
