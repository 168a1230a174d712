#include <fmt/format.h>

#include "bench/base/text.h"
#include "results/published/datasets.h"
#include "run_text.h"

namespace bench::report {
namespace {

std::string info(const std::string& text) { return "[INFO] " + printable(text) + "\n"; }
std::string seconds(Reading value) { return figure(value, 3, " s"); }

std::string header(const Result& result, const Display& /*display*/) {
  const io::Dataset* dataset = io::find_dataset(result.spec.data);
  const std::string device =
      result.spec.device.is_host() ? ""
      : result.spec.device.is_cpu()
          ? info("Using CPU...")
          : info("Using GPU...") + info("Device Name: " + result.machine.gpu.value_or("")) +
                info(fmt::format("Number of devices: {}", result.spec.ranks));  // those in use
  return "\n" + device + "\n==> Preparing data...\n" +
         info("Using Dataset: " + (dataset != nullptr ? dataset->torchvision : result.spec.data)) +
         info(fmt::format("Batch Size: {}", result.spec.batch_size)) + "\n==> Building model...\n" +
         info("Training " + result.model.title + " model") + "\n==> Evaluating model...\n";
}

std::string epoch(const Result& /*result*/, const Epoch& e, double loss_sum, const Display& /*display*/) {
  const double mean_loss = loss_sum / static_cast<double>(e.epoch);
  return "\n" + info(fmt::format("Epoch: {}", e.epoch)) +
         info("Epoch Training Loss: " + figure(e.train_loss.value_or(NAN), 3)) +
         info("Epoch Training Accuracy: " + figure(e.train_accuracy, 3)) +
         info("Epoch Data Loading Time: " + seconds(e.data_s + e.transfer_s)) +
         info("Epoch Training Time: " + seconds(e.compute_s + e.comm_s.value_or(0))) +
         "[UPDATE] Average Training Loss: " + figure(mean_loss, 3) + "\n";
}

std::string summary(const Result& result, const Display& /*display*/) {
  const Summary& s = result.summary;
  if (!s.train_s) return "\n";
  const double training_s = s.compute_s.value_or(0) + s.comm_s.value_or(0);
  const double loading_s = s.data_s.value_or(0) + s.transfer_s.value_or(0);
  return "\n" + info("Best Training Accuracy: " + figure(s.best_train_accuracy, 3)) +
         info("Total Data Loading Time: " + seconds(loading_s)) +
         info("Total Epoch Training Time: " + seconds(training_s)) +
         info("Total Training Time: " + seconds(loading_s + training_s)) +
         info("Total Training Epoch Time: " + seconds(s.train_s)) + "\n";
}

}  // namespace

const RunStyle kClassicStyle = {header, epoch, summary};

}  // namespace bench::report
