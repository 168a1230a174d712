// Each fault is planted in a simulated GPU or its stand-in NVML, and has to be the one that is named.
#include <gmock/gmock.h>

#include <random>

#include "backends/cuda/nvml_sensor.h"
#include "bench/base/ranges.h"
#include "bench/base/text.h"
#include "cli/worker/worker.h"
#include "nvml_stand_in.h"
#include "results/formats/formats.h"
#include "results/text/health_text.h"
#include "support/scratch.h"
#include "support/simulator.h"
#include "workloads/health/health.h"
#include "workloads/health/loads/stress.h"

namespace bench {
namespace {

constexpr const char* kH100 = "NVIDIA H100 80GB HBM3";
constexpr int64_t kSide = 64;
constexpr int64_t kBlockBytes = 4096;

/// A sound H100, unless a test says otherwise.
struct Card {
  std::string name = kH100;
  std::string nvml_faults;
  bool has_nvml = true;
  double flops_per_s = 700e12;
  double hot_share = 0.95;
  double host_bytes_per_s = 52e9;
  double memory_bytes_per_s = 2900e9;
  double peer_bytes_per_s = 300e9;
  /// Hears of each result, and of how many of that name came before it.
  std::function<void(const std::string& name, int64_t number, const torch::Tensor& result)> damage;
};

/// Its clock moves as the card's rates say, with 2% of noise, and by 0.4 s between products.
class SimulatedCard : public SimulatedDevice {
 public:
  SimulatedCard(const Card& card, std::mt19937& random) : card_(card), random_(random) {
    setenv("NVML_FAULTS", card.nvml_faults.c_str(), 1);
    zero_clock();
    intercept_results([this](const std::string& name, const torch::Tensor& result) {
      const int64_t number = counts_[name]++;
      charge(seconds_for(name, static_cast<double>(result.nbytes())) *
             std::normal_distribution(1.0, 0.02)(random_));
      if (card_.damage) card_.damage(name, number, result);
    });
  }
  ~SimulatedCard() override { unsetenv("NVML_FAULTS"); }

  std::unique_ptr<Sensor> open_sensor() const override {
    return card_.has_nvml ? open_nvml("0000:3b:00.0", NVML_NEW) : nullptr;
  }
  std::string address_of(int64_t /*gpu*/) const override { return "0000:3c:00.0"; }
  std::optional<int64_t> release_memory() override { return 20 * kBlockBytes; }
  void describe(Machine& machine) const override { machine.gpu = card_.name; }

 private:
  double seconds_for(const std::string& name, double bytes) {
    if (name == "aten::mm")
      return 2.0 * kSide * kSide * kSide / card_.flops_per_s / (counts_[name] > 40 ? card_.hot_share : 1);
    if (name == "upload") return bytes / card_.host_bytes_per_s;
    if (name == "copy")  // the peer's come after the products
      return counts_["aten::mm"] > 0 ? bytes / card_.peer_bytes_per_s : 2 * bytes / card_.memory_bytes_per_s;
    return name == "aten::zero_" ? 0.4 : name == "aten::bitwise_xor" ? 0.15 : 0;
  }

  const Card& card_;
  std::mt19937& random_;
  std::map<std::string, int64_t> counts_;
};

/// There is one simulator, so its GPUs take turns.
struct SimulatedMachine : WorkerExecutor {
  GpuList list_gpus() override {
    return {mapped(cards, [](const Card& card) { return Gpu{card.name, int64_t{80} << 30, 90}; })};
  }
  std::vector<Stress> stress(const std::vector<StressTask>& tasks) override {
    return mapped(tasks, [&](StressTask task) {
      task.side = kSide;
      task.block_bytes = kBlockBytes;
      SimulatedCard gpu(cards.at(task.device.gpus.at(0)), random);
      const torch::Device peer = gpu.handle();
      return stress_gpu(gpu, task.peer ? &peer : nullptr, task,
                        [&](Turn turn, const Stress&) { turns.push_back(turn); });
    });
  }
  AllReduce all_reduce(const std::vector<DeviceId>& devices) override {
    if (all_reduce_error) throw Error(*all_reduce_error);
    return {"NCCL",
            std::ssize(devices),
            1e-5,
            all_reduce_bytes_per_s / 2,
            {{1 << 20, all_reduce_bytes_per_s / 10}, {1 << 30, all_reduce_bytes_per_s}}};
  }

  std::vector<Card> cards{2};
  double all_reduce_bytes_per_s = 340e9;
  std::optional<Error> all_reduce_error;
  std::vector<Turn> turns;
  std::mt19937 random{std::random_device()()};
};

class Health : public testing::Test {
 protected:
  /// "cuda:1 ECC failed", for each check that did not pass.
  std::vector<std::string> raised() {
    report = health::examine(health::plan({"device", "auto"}, 60, this_host(machine)), machine);
    text = report::render(report, {.verbose = true});
    std::vector<std::string> found;
    for (const HealthCheck& check : report.checks) {
      EXPECT_EQ(check.advice.empty(), check.outcome == Outcome::passed) << check.name;
      EXPECT_EQ(check.expected.empty(), check.outcome == Outcome::unread) << check.name;
      if (check.outcome != Outcome::passed)
        found.push_back(trim(check.device + " " + check.name + " " + report::outcome_text(check.outcome)));
    }
    return found;
  }

  /// With that second card, these alone are raised, and the text has `figure`.
  void expect(const Card& card, const std::vector<std::string>& checks, const std::string& figure) {
    machine.cards[1] = card;
    EXPECT_EQ(raised(), mapped(checks, [](const std::string& check) { return "cuda:1 " + check; })) << text;
    EXPECT_THAT(text, testing::ContainsRegex(figure));
  }

  /// Two sound H100s that are cards, joined as the faults say.
  void use_cards(const char* faults) {
    machine.cards = {2,
                     {.name = "NVIDIA H100 PCIe",
                      .nvml_faults = faults,
                      .flops_per_s = 500e12,
                      .memory_bytes_per_s = 1800e9,
                      .peer_bytes_per_s = 250e9}};
    machine.all_reduce_bytes_per_s = 30e9;
  }

  static Card flipping(const char* where, int64_t when, int64_t bit) {
    return {.damage = [=](const std::string& name, int64_t number, const torch::Tensor& result) {
      if (name == where && number == when)
        static_cast<uint8_t*>(result.data_ptr())[bit / 8] ^= 1U << (bit % 8);
    }};
  }

  SimulatedMachine machine;
  HealthReport report;
  std::string text;
};

TEST_F(Health, ASoundMachineRaisesNothingInTwentyRuns) {
  for (int run = 0; run < 20; ++run) ASSERT_THAT(raised(), testing::IsEmpty()) << text;
  EXPECT_EQ(report.checks.size(), 2U * 18 + 1);
  EXPECT_THAT(text, testing::HasSubstr("No fault was found in 60 s on the GPUs"));
  EXPECT_THAT(text, testing::HasSubstr("of the 786 TFLOP/s published by others for the H100 SXM"));
  const DeviceStress& gpu = report.devices.at(1);
  EXPECT_NEAR(*gpu.hot_flops_per_s, 665e12, 20e12);
  EXPECT_NEAR(*gpu.host_bytes_per_s, 52e9, 2e9);
  EXPECT_NEAR(*gpu.memory_bytes_per_s, 2900e9, 100e9);
  EXPECT_NEAR(gpu.loaded_link->bytes_per_s(), 63.0e9, 0.1e9);
  EXPECT_EQ(gpu.tested_bytes, 16 * kBlockBytes) << "with the two that it compares through, nine tenths of 20";
  EXPECT_THAT(std::span(machine.turns).first(3),
              testing::ElementsAre(Turn::alone, Turn::together, Turn::alone));
}

TEST_F(Health, OneFlippedBitIsFoundWhereverItIs) {
  expect(flipping("aten::mm", 77, 0), {"products failed"},
         "1 of [0-9]+ in bf16 differed, the first by 1 flipped bit");
  expect(flipping("aten::mm", 4, 8 * 2 * kSide * kSide - 1), {"products failed"}, "1 flipped bit");
  for (const int64_t write : {0, 15, 40})  // the first and last block of one pass, and one of the next
    expect(flipping("aten::bitwise_xor", write, 12345), {"memory failed"},
           "1 of [0-9]+ blocks .*1 flipped bit");
  // The last copy of a try is the one that is checked.
  expect(flipping("upload", 8, 5), {"copies failed"}, "1 of 19 that were checked differed");
  expect(flipping("copy", 7, 5), {"copies failed"}, "1 of 19 that were checked differed");
}

TEST_F(Health, ACopyToAnotherGpuThatDoesNothingIsFound) {
  bool heated = false;
  expect({.damage =
              [&](const std::string& name, int64_t, const torch::Tensor& result) {
                heated = heated || name == "aten::bitwise_xor";
                if (heated && name == "copy") result.zero_();
              }},
         {"device to device failed"}, "9 of 9 copies to cuda:0 differed.*IOMMU");
  heated = false;
  expect({.damage =
              [&](const std::string& name, int64_t, const torch::Tensor&) {
                heated = heated || name == "aten::bitwise_xor";
                TORCH_CHECK(!heated || name != "upload",
                            "CUDA error: CUDA-capable device(s) is/are busy or unavailable");
              }},
         {"device to device not read"}, "one process at a time");
}

TEST_F(Health, ABitThatIsStuckIsFoundWhateverItsValue) {
  for (const uint8_t stuck : {0, 1}) {
    const void* cell = nullptr;
    expect({.damage =
                [&](const std::string& name, int64_t number, const torch::Tensor& result) {
                  if (name != "aten::bitwise_xor") return;
                  if (number == 3) cell = result.data_ptr();
                  auto& byte = *static_cast<uint8_t*>(result.data_ptr());
                  if (result.data_ptr() == cell) byte = (byte & 0xfeU) | stuck;
                }},
           {"memory failed"}, "1 flipped bit");
  }
}

TEST_F(Health, AProductThatIsAlwaysWrongDoesNotPassForAgreeingWithItself) {
  expect({.damage =
              [](const std::string& name, int64_t, const torch::Tensor& result) {
                if (name == "aten::mm" && result.scalar_type() == torch::kBFloat16)
                  result.narrow(1, 0, 16)[3].zero_();
              }},
         {"products failed"}, "the first is wrong");
}

TEST_F(Health, RatesAreHeldToTheStartTheSiblingsAndWhatIsPublished) {
  expect({.flops_per_s = 600e12}, {"siblings doubtful"},
         "8[4-8]% of the 6.. TFLOP/s of the fastest other GPU");
  expect({.flops_per_s = 400e12}, {"siblings failed", "published rate doubtful"},
         "3.. TFLOP/s when hot, which is 4.%");
  expect({.nvml_faults = "uncapped", .flops_per_s = 830e12, .hot_share = 0.8}, {"heat doubtful"},
         "8.. TFLOP/s at the start and 6.. TFLOP/s when hot \\(61 C\\)");
  expect({.flops_per_s = 830e12, .hot_share = 0.8}, {}, "power_cap in 100%");
  expect({.hot_share = 0.4}, {"heat failed", "siblings failed", "published rate doubtful"},
         "which is [34].%");
}

TEST_F(Health, BandwidthIsHeldToTheLinkUnderLoad) {
  expect({.host_bytes_per_s = 25e9}, {"host to device doubtful"},
         "2[45].. GB/s, .* PCIe 5.0 x16 \\(63.0 GB/s\\)");
  expect({.host_bytes_per_s = 3.2e9}, {"host to device failed"}, "which is 5%");
  expect({.nvml_faults = "old_link", .host_bytes_per_s = 25e9}, {"PCIe link doubtful"},
         "PCIe 4.0 x16 .* under load");
  expect({.nvml_faults = "narrow_link", .host_bytes_per_s = 13e9}, {}, "PCIe 5.0 x4 .*of the GPU's 16 lanes");
  expect({.nvml_faults = "narrow_link,old_link", .host_bytes_per_s = 6.5e9}, {"PCIe link doubtful"},
         "PCIe 4.0 x4 ");
  expect({.nvml_faults = "first_link", .host_bytes_per_s = 3.2e9}, {"PCIe link failed"}, "PCIe 1.0 x16 ");
  expect({.nvml_faults = "narrow_link", .host_bytes_per_s = 75e9}, {}, "copies take a faster way");
  expect({.memory_bytes_per_s = 1500e9}, {"memory rate doubtful"}, "of the 3,350 GB/s published by others");
  expect({.peer_bytes_per_s = 150e9}, {"device to device doubtful"},
         "GB/s to cuda:0.* of NVLink \\(450 GB/s");
  expect({.peer_bytes_per_s = 40e9}, {"device to device failed"}, "GB/s to cuda:0");
  use_cards("no_nvlinks");
  Card card = machine.cards[0];
  card.peer_bytes_per_s = 10e9;
  expect(card, {"device to device doubtful"}, "GB/s to cuda:0");
  card.peer_bytes_per_s = 1e9;
  expect(card, {"device to device failed"}, "B/s to cuda:0");
}

TEST_F(Health, AMissingNvlinkIsNamedButNotOneThatWasNeverWired) {
  expect({}, {},
         "1 pair by 18 NVLinks. Peer access is on.*340 GB/s at 1 GiB. The links are rated at 450 GB/s");
  expect({.nvml_faults = "lost_nvlink"}, {"NVLink failed"},
         "^This machine FAILED: missing NVLinks on cuda:1.*17 of 18 links are up");
  machine.cards = {2, {.nvml_faults = "no_nvlinks", .peer_bytes_per_s = 40e9}};
  machine.all_reduce_bytes_per_s = 30e9;
  EXPECT_THAT(raised(), testing::ElementsAre("cuda:0 NVLink doubtful", "cuda:1 NVLink doubtful"));
  use_cards("no_nvlinks,other_socket");
  expect(machine.cards[0], {}, "1 pair by PCIe across sockets.*rated at 63.0 GB/s");
  use_cards("bridged");
  machine.all_reduce_bytes_per_s = 230e9;
  expect(machine.cards[0], {}, "1 pair by 12 NVLinks.*rated at 300 GB/s");
  Card loose = machine.cards[0];
  loose.nvml_faults += ",lost_nvlink";
  expect(loose, {"NVLink doubtful"}, "11 of 12 links are up.*bridges");
}

TEST_F(Health, PeerAccessThatIsOffIsNamed) {
  expect({.nvml_faults = "peer_off"}, {"peer access failed"},
         "FAILED: no peer access on cuda:1.*switched off to cuda:0");
  {
    machine.cards[1] = {};
    const ScopedVariable off("NCCL_P2P_DISABLE", "1");
    EXPECT_THAT(raised(), testing::ElementsAre("cuda:0 peer access doubtful", "cuda:1 peer access doubtful"));
    EXPECT_THAT(text, testing::HasSubstr("switched off by NCCL_P2P_DISABLE=1"));
  }
  use_cards("no_nvlinks,no_peer");
  EXPECT_THAT(raised(), testing::ElementsAre("cuda:0 peer access doubtful", "cuda:1 peer access doubtful"));
  machine.cards = {2,
                   {.name = "NVIDIA GeForce RTX 4090",
                    .nvml_faults = "no_nvlinks,no_peer",
                    .flops_per_s = 165e12,
                    .memory_bytes_per_s = 900e9,
                    .peer_bytes_per_s = 20e9}};
  expect(machine.cards[0], {}, "Peer access is unsupported");
}

TEST_F(Health, ARateBeyondThePeakFailsAndIsNoYardstickForTheOthers) {
  const std::string wrong = "exceeds the GPU's peak, so the timing is wrong";
  expect({.flops_per_s = 1500e12}, {"published rate failed"}, wrong);
  EXPECT_THAT(text, testing::Not(testing::ContainsRegex("1,[45].. TFLOP/s")));
  expect({.memory_bytes_per_s = 6000e9}, {"memory rate failed"}, wrong);
  expect({.host_bytes_per_s = 400e9}, {"host to device failed"}, wrong);
  expect({.peer_bytes_per_s = 6000e9}, {"device to device failed"}, wrong);
  machine.cards[1] = {};
  machine.all_reduce_bytes_per_s = 6000e9;
  EXPECT_THAT(raised(), testing::ElementsAre("all-reduce failed"));
}

TEST_F(Health, AllReduceMayBeSlowHangOrBeMissing) {
  machine.all_reduce_bytes_per_s = 40e9;  // as over PCIe
  EXPECT_THAT(raised(), testing::ElementsAre("all-reduce failed"));
  machine.all_reduce_bytes_per_s = 150e9;
  EXPECT_THAT(raised(), testing::ElementsAre("all-reduce doubtful"));
  use_cards("no_nvlinks");
  machine.all_reduce_bytes_per_s = 2e9;
  EXPECT_THAT(raised(), testing::ElementsAre("all-reduce doubtful"));
  machine.all_reduce_error = Error("it hung for 4 min", Exit::failed);
  EXPECT_THAT(raised(), testing::ElementsAre("all-reduce failed"));
  machine.all_reduce_error = Error("this bench was built without NCCL");
  EXPECT_THAT(raised(), testing::ElementsAre("all-reduce not read"));
}

TEST_F(Health, WhatTheDriverKnowsIsNamed) {
  for (const auto& [fault, check, figure] : std::vector<std::array<const char*, 3>>{
           {"ecc", "ECC failed", "2 uncorrected errors and 3 corrected"},
           {"old_ecc", "ECC doubtful", "2 uncorrected in its life"},
           {"remapped", "remapped rows doubtful", "4 for uncorrected errors"},
           {"remap_pending", "remapped rows failed", "is pending.*reset"},
           {"remap_failed", "remapped rows failed", "has failed.*replaced"},
           {"low_power", "power limit doubtful", "500 W; expected the default of 700 W"},
           {"thermal", "throttling doubtful", " thermal in 100%"},
           {"hardware_thermal", "throttling failed", "hardware_thermal in 100%"},
           {"hardware_slowdown", "throttling failed", "hardware_slowdown in 100%"},
           {"power_brake", "throttling failed", "power_brake in 100%"},
           {"mig", "MIG doubtful", "only a slice"},
           {"mig_pending", "MIG doubtful", "after a reset"},
           {"shared", "other processes doubtful", "other processes: 1; expected none"},
           {"hidden", "other processes not read", "does not tell"}}) {
    expect({.nvml_faults = fault}, {check}, figure);
  }
}

TEST_F(Health, WhatCannotBeReadOrIsNotListedNeverPasses) {
  machine.cards = {{.name = "NVIDIA GeForce RTX 4090 Laptop GPU", .has_nvml = false, .flops_per_s = 70e12}};
  const auto unread = [](const std::string& name) { return "cuda:0 " + name + " not read"; };
  EXPECT_EQ(raised(),
            mapped(std::array{"published rate", "memory rate", "PCIe link", "host to device", "ECC",
                              "remapped rows", "power limit", "MIG", "other processes", "throttling"},
                   unread));
  EXPECT_THAT(text, testing::Not(testing::HasSubstr("published by others")));
}

TEST_F(Health, AGpuThatCrashesCostsOnlyItsOwnReadings) {
  machine.cards[1] = {
      .nvml_faults = "ecc", .damage = [](const std::string& name, int64_t number, const torch::Tensor&) {
        TORCH_CHECK(name != "aten::mm" || number < 30, "CUDA error: uncorrectable ECC error encountered");
      }};
  EXPECT_THAT(raised(), testing::ElementsAre("cuda:0 device to device not read", "cuda:1 load failed",
                                             "cuda:1 ECC failed", "all-reduce not read"));
  EXPECT_THAT(text, testing::HasSubstr("uncorrectable ECC error"));
}

}  // namespace
}  // namespace bench
