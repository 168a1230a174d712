#include "download.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <memory>
#include <set>

#include "base/activity.h"
#include "base/environment.h"
#include "base/interrupt.h"
#include "bench/base/clock.h"
#include "bench/base/text.h"

namespace bench::io {
namespace {

struct Transfer {
  std::string name;
  size_t max_bytes;
  FILE* file;
  curl_off_t earlier_bytes;
  size_t bytes = earlier_bytes;
  double shown_s = 0;
};

size_t receive(char* bytes, size_t /*one*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.bytes += count;
  return transfer.bytes > transfer.max_bytes ? 0 : std::fwrite(bytes, 1, count, transfer.file);
}

int show_progress(void* context, curl_off_t total, curl_off_t received, curl_off_t /*unused*/,
                  curl_off_t /*unused*/) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (received > 0 && steady_s() - transfer.shown_s > 0.1) {
    transfer.shown_s = steady_s();
    const auto megabytes = [&](curl_off_t count) {
      return static_cast<double>(transfer.earlier_bytes + count) / 1e6;
    };
    const std::string whole = total > 0 ? fmt::format(" of {:.1f}", megabytes(total)) : "";
    announce(fmt::format("downloading {}: {:.1f}{} MB", transfer.name, megabytes(received), whole));
  }
  return interrupts();
}

bool may_pass(CURLcode code, long status) {
  const std::set passing = {CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_SSL_CONNECT_ERROR,
                            CURLE_OPERATION_TIMEDOUT,   CURLE_GOT_NOTHING,     CURLE_PARTIAL_FILE,
                            CURLE_SEND_ERROR,           CURLE_RECV_ERROR,      CURLE_HTTP2_STREAM};
  return code == CURLE_HTTP_RETURNED_ERROR ? status == 408 || status == 429 || status >= 500
                                           : passing.contains(code);
}

}  // namespace

std::string certificate_bundle() {
  // The curl command honours these; the library leaves it to its caller.
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (!variable(name).empty()) return variable(name);
  }
  // An installed copy of the library looks where it was built, which may not be on this machine.
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"}) {
    if (access(bundle, R_OK) == 0) return bundle;
  }
  return "";
}

void download(const std::string& url, const Path& path, const DownloadLimits& limits) {
  const auto cannot_write = [&] {
    return file_failure("write", path, errno, "choose another --data-dir", Exit::failed);
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "abe"), std::fclose);
  if (!file) throw cannot_write();
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  Transfer transfer{printable(url.substr(url.rfind('/') + 1)), limits.max_bytes, file.get(),
                    std::ftell(file.get())};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_RESUME_FROM_LARGE, transfer.earlier_bytes);
  curl_easy_setopt(curl.get(), CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_MAXREDIRS, 5L);
  curl_easy_setopt(curl.get(), CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_CONNECTTIMEOUT, limits.stall_s);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_TIME, limits.stall_s);
  curl_easy_setopt(curl.get(), CURLOPT_LOW_SPEED_LIMIT, 1000L);
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl.get(), CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFOFUNCTION, show_progress);
  curl_easy_setopt(curl.get(), CURLOPT_XFERINFODATA, &transfer);
  if (const std::string bundle = certificate_bundle(); !bundle.empty())
    curl_easy_setopt(curl.get(), CURLOPT_CAINFO, bundle.c_str());

  announce("downloading " + transfer.name);
  const CURLcode code = curl_easy_perform(curl.get());
  if (code == CURLE_ABORTED_BY_CALLBACK) throw Error("interrupted", Exit::interrupted);
  if (std::fflush(file.get()) != 0 || std::ferror(file.get()) != 0) throw cannot_write();
  if (code == CURLE_WRITE_ERROR) throw Error("it sent more than the file can hold");
  if (code == CURLE_OK) return;
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  if (transfer.earlier_bytes > 0 &&
      (code == CURLE_RANGE_ERROR || code == CURLE_BAD_DOWNLOAD_RESUME || status == 416)) {
    if (ftruncate(fileno(file.get()), 0) != 0) throw cannot_write();
    return download(url, path, limits);
  }
  const std::string message = reason[0] != 0 ? reason.data() : curl_easy_strerror(code);
  if (may_pass(code, status)) throw TransientFailure(message);
  throw Error(message);
}

Libraries libraries() {
  return {{"libcurl", curl_version_info(CURLVERSION_NOW)->version},
          {"OpenSSL", OpenSSL_version(OPENSSL_VERSION_STRING)},
          {"zlib", zlibVersion()}};
}

}  // namespace bench::io
