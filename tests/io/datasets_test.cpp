#include "data/readers/obtain.h"

#include <future>

#include "base/environment.h"
#include "bench/base/text.h"
#include "bench/data/images.h"
#include "data/readers/cifar.h"
#include "data/readers/corpus.h"
#include "gzip.h"
#include "loopback_server.h"

namespace bench::io {
namespace {

using namespace std::string_literals;

const std::string kLabels = "\0\0\x08\x01\0\0\0\x03\x01\x02\x09"s;
const std::string kName = "train-labels-idx1-ubyte";

/// A made-up data set whose mirrors are only ever the test's own servers.
class Datasets : public testing::Test {
 protected:
  DataFile labels(Fetch fetch = Fetch::if_missing) const {
    return obtain_file(dataset, 1, paths, fetch, {.stall_s = 1, .pause_s = 0.01});
  }

  Scratch folder;
  Dataset dataset{"tiny", "Tiny", "TinyMNIST", "tiny-mnist", {}, {{}, {kName, sha256(kLabels)}}, false, 10};
  Paths paths{.data_dir = folder.path()};
};

TEST_F(Datasets, FindsFilesHoweverPeopleKeepThem) {
  for (const std::string& name :
       {kName, kName + ".gz", "train-labels.idx1-ubyte"s, "train-labels-idx1-ubyte/" + kName,
        kName + "/train-labels.idx1-ubyte", "TinyMNIST/raw/" + kName, "tiny/train-labels-idx1-ubyte.gz"s}) {
    for (const std::string& content : {kLabels, gzipped(kLabels)}) {
      const Scratch place;
      place.write(name, content);
      paths.data_dir = place.path();
      EXPECT_EQ(labels().content, kLabels) << name;
    }
  }
}

TEST_F(Datasets, SearchesTheCacheTorchvisionAndDebianUnlessGivenAFolder) {
  const Path start = std::filesystem::current_path();
  for (const char* name : {"cache/data/tiny/", "data/TinyMNIST/raw/", ".data/TinyMNIST/raw/",
                           "cache/debian-data/usr/share/datasets/tiny-mnist/"}) {
    const Scratch place;
    place.write(name + kName, kLabels);
    std::filesystem::current_path(place.path());
    const ScopedVariable cache("BENCH_CACHE", place.path("cache"));
    paths.data_dir = "";
    EXPECT_EQ(error_of([&] { labels(Fetch::never); }), "nothing was thrown") << name;
    paths.data_dir = folder.path();
    EXPECT_THAT(error_of([&] { labels(Fetch::never); }), HasSubstr("is missing"));
    std::filesystem::current_path(start);
  }
}

TEST_F(Datasets, SaysWhatIsWrongWithAFile) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "is empty"},
      {kLabels.substr(0, 10), "is truncated"},
      {gzipped(kLabels).substr(0, 15), "is truncated"},
      {kLabels + "x", "is too long"},
      {"\n<!DOCTYPE html><html>403</html>", "is an HTML page"},
      {"label,pixel1,pixel2", "is not an IDX file"},
      {"\0\0\x08\x01\xff\xff\xff\xff"s, "its header says 4,294,967,295"},
      {kLabels.substr(0, 10) + "\x0a", "label out of range: 10 at sample 2"},
      {kLabels.substr(0, 10) + "\x03", "hash differs"}};
  for (const auto& [content, cause] : cases) {
    folder.write(kName + ".gz", content);
    EXPECT_THAT(error_of([&] { labels(); }), AllOf(HasSubstr(cause), HasSubstr("bench data fetch tiny")));
  }
}

TEST_F(Datasets, RecognisesTheOtherSetsFile) {
  const std::string fashion = variable("BENCH_TEST_FASHION");
  if (fashion.empty()) GTEST_SKIP() << "$BENCH_TEST_FASHION names no folder with Fashion-MNIST";
  folder.write(kName, obtain_file(*find_dataset("fashion"), 1, {.data_dir = fashion}, Fetch::never).content);
  EXPECT_THAT(error_of([&] { obtain_file(*find_dataset("mnist"), 1, paths, Fetch::never); }),
              HasSubstr("belongs to Fashion-MNIST (--data fashion), not MNIST"));
}

TEST_F(Datasets, TriesMirrorsUntilOneGivesTheRightFile) {
  const std::string good = LoopbackServer::response(gzipped(kLabels));
  const LoopbackServer forbidden(LoopbackServer::response("no", "403 Forbidden"));
  const LoopbackServer portal(LoopbackServer::response("<html>log in</html>"));
  const LoopbackServer cut(good.substr(0, good.size() - 5));
  const LoopbackServer stalled(good.substr(0, good.size() - 5), /*stall=*/true);
  dataset.mirrors = {forbidden.url, portal.url, cut.url, stalled.url};
  EXPECT_THAT(error_of([&] { labels(); }),
              AllOf(HasSubstr("403"), HasSubstr("HTML page"), HasSubstr("--mirror")));
  EXPECT_EQ(folder.files(), 2) << "what arrived of the two that were cut, to go on from";

  const LoopbackServer sound(good);
  dataset.mirrors = {portal.url, sound.url};
  EXPECT_EQ(labels().content, kLabels);
  EXPECT_EQ(labels().content, kLabels);
  EXPECT_EQ(sound.requests, 1);
  EXPECT_EQ(folder.files(), 1);
}

TEST_F(Datasets, TriesAgainOnlyWhereThatMayHelp) {
  const std::string good = LoopbackServer::response(gzipped(kLabels));
  const std::string busy = LoopbackServer::response("later", "503 Service Unavailable");
  const LoopbackServer absent(LoopbackServer::response("no", "404 Not Found"));
  const LoopbackServer always_busy(busy);
  dataset.mirrors = {absent.url, always_busy.url};
  EXPECT_THAT(error_of([&] { labels(); }), AllOf(HasSubstr("404"), HasSubstr("503")));
  EXPECT_EQ(absent.requests, 1);
  EXPECT_EQ(always_busy.requests, 3);

  const LoopbackServer recovering(
      std::vector{busy, good.substr(0, good.size() - 5), good});  // it ignores Range
  dataset.mirrors = {recovering.url};
  EXPECT_EQ(labels().content, kLabels);
  EXPECT_EQ(folder.files(), 1);
}

TEST_F(Datasets, ADownloadGoesOnFromWhereItBrokeOffInTheNextRunToo) {
  const std::string body = gzipped(kLabels);
  const std::string whole = LoopbackServer::response(body);
  const std::string busy = LoopbackServer::response("later", "503 Service Unavailable");
  const auto rest = [&](const std::string& bytes) {
    return LoopbackServer::response(bytes, fmt::format("206 Partial Content\r\nContent-Range: bytes 10-{}/{}",
                                                       body.size() - 1, body.size()));
  };
  const std::string start = whole.substr(0, whole.size() - body.size() + 10);
  const LoopbackServer server(std::vector{start, busy, busy, rest(body.substr(10))});
  paths.mirror = server.url;
  EXPECT_THAT(error_of([&] { labels(); }), HasSubstr("503"));
  EXPECT_EQ(labels().content, kLabels);
  EXPECT_THAT(server.asked.at(3), HasSubstr("Range: bytes=10-"));
  EXPECT_EQ(folder.files(), 1);

  std::filesystem::remove(labels().path);
  const LoopbackServer changed(std::vector{start, rest(std::string(body.size() - 10, 'x')), whole});
  paths.mirror = changed.url;
  EXPECT_EQ(labels().content, kLabels);
  EXPECT_THAT(changed.asked.at(2), Not(HasSubstr("Range")));
}

TEST_F(Datasets, AMirrorsPasswordIsSentAndNeverShown) {
  const LoopbackServer server(LoopbackServer::response("no", "404 Not Found"));
  paths.mirror = replace_all(server.url, "://", "://me:hunter2@");
  EXPECT_THAT(error_of([&] { labels(); }), AllOf(HasSubstr("://***@127.0.0.1"), Not(HasSubstr("hunter2"))));
  EXPECT_THAT(server.asked.at(0), HasSubstr("Authorization: Basic bWU6aHVudGVyMg=="));
}

TEST(Download, AnEmptyVariableNamesNoCertificates) {
  const ScopedVariable file("SSL_CERT_FILE", "/mine.pem");
  const ScopedVariable empty("CURL_CA_BUNDLE", "");
  EXPECT_EQ(certificate_bundle(), "/mine.pem");
}

TEST_F(Datasets, EverySetHasASecondMirror) {
  for (const Dataset& set : datasets()) EXPECT_GE(set.mirrors.size(), 2U) << set.name;
}

TEST_F(Datasets, RunsThatStartTogetherDownloadOnce) {
  const LoopbackServer server(LoopbackServer::response(gzipped(kLabels)));
  paths.mirror = server.url;
  auto other = std::async(std::launch::async, [&] { return labels().content; });
  EXPECT_EQ(labels().content, kLabels);
  EXPECT_EQ(other.get(), kLabels);
  EXPECT_EQ(server.requests, 1);
}

TEST_F(Datasets, OfflineNeverConnectsAndFetchRepairs) {
  const LoopbackServer server(LoopbackServer::response(gzipped(kLabels)));
  paths.mirror = server.url;
  paths.offline = true;
  EXPECT_THAT(error_of([&] { labels(); }), HasSubstr("is missing"));
  EXPECT_EQ(server.requests, 0);
  paths.offline = false;
  folder.write("TinyMNIST/raw/" + kName + ".gz", "damaged");
  EXPECT_EQ(labels(Fetch::if_missing_or_bad).content, kLabels);
  EXPECT_EQ(labels(Fetch::never).content, kLabels);
}

TEST_F(Datasets, TextComesUnpackedFromAMirrorAndIsFoundGzippedToo) {
  dataset = {"tiny", "Tiny", "TinyText", "", {}, {{}, {"tiny.txt", sha256("some words")}}, /*text=*/true};
  const LoopbackServer server(LoopbackServer::response("some words"));
  paths.mirror = server.url;
  EXPECT_EQ(labels().path.filename(), "tiny.txt");
  folder.write("TinyText/raw/tiny.txt", "some wor");
  EXPECT_THAT(error_of([&] { labels(); }), HasSubstr("cut short or changed"));
  folder.write("tiny.txt.gz", gzipped("some words"));
  EXPECT_EQ(labels().content, "some words");
}

/// As tar writes them, with a block of header and then whole blocks of content.
std::string tar_entry(const std::string& name, std::string content) {
  std::string header(512, '\0');
  header.replace(0, name.size(), name).replace(124, 11, fmt::format("{:011o}", content.size()));
  content.resize((content.size() + 511) / 512 * 512);
  return header + content;
}

TEST_F(Datasets, AnArchiveIsDownloadedOnceOrFoundAndGivesAllItsFiles) {
  const std::string second(700, 'b');
  dataset.files = {{"one.bin", sha256("a")}, {"two.bin", sha256(second)}};
  dataset.archive = "tiny.tar.gz";
  dataset.archive_folder = "inside";
  const std::string tar =
      tar_entry("inside/", "") + tar_entry("inside/two.bin", second) + tar_entry("inside/one.bin", "a");
  const LoopbackServer cut(LoopbackServer::response(gzipped(tar.substr(0, 1500))));
  const LoopbackServer server(LoopbackServer::response(gzipped(tar)));
  dataset.mirrors = {cut.url, server.url};
  EXPECT_EQ(labels().content, second);
  EXPECT_EQ(obtain_file(dataset, 0, paths, Fetch::if_missing).content, "a");
  EXPECT_EQ(server.requests, 1);
  EXPECT_EQ(folder.files(), 2);

  paths.offline = true;
  for (const auto& [name, content] : {std::pair("tiny.tar.gz", gzipped(tar)), {"inside/two.bin", second}}) {
    const Scratch place;
    place.write(name, content);
    paths.data_dir = place.path();
    EXPECT_EQ(labels().content, second) << name;
  }
}

TEST(Cifar, ARecordIsALabelAndThreePlanes) {
  Images images;
  add_cifar_records(images, "\x03" + std::string(3072, 'x'));
  add_cifar_records(images, "\x09" + std::string(3072, 'y') + "\x01" + std::string(3072, 'z'));
  EXPECT_THAT(images.labels, testing::ElementsAre(3, 9, 1));
  EXPECT_EQ(images.pixels, std::string(3072, 'x') + std::string(3072, 'y') + std::string(3072, 'z'));
  EXPECT_EQ(images.channels * images.rows * images.columns, 3072);
}

TEST(Synthetic, DependsOnTheSeedAndNotOnTheLimit) {
  const ImageSet few = synthetic_images(1, 5);
  EXPECT_EQ(few.train.pixels.size(), 5U * 28 * 28);
  EXPECT_TRUE(synthetic_images(1, 9).train.pixels.starts_with(few.train.pixels));
  EXPECT_NE(synthetic_images(2, 5).train.pixels, few.train.pixels);
  EXPECT_NE(few.test.pixels, few.train.pixels);
}

}  // namespace
}  // namespace bench::io
