#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

namespace bench {

/// Answers requests on 127.0.0.1 with the given replies in turn, and then with the last one again.
class LoopbackServer {
 public:
  static std::string response(const std::string& body, const std::string& status = "200 OK") {
    return "HTTP/1.1 " + status + "\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
  }

  /// With `stall`, it keeps the connection open afterwards until the client gives up.
  explicit LoopbackServer(const std::string& reply, bool stall = false)
      : LoopbackServer(std::vector{reply}, stall) {}
  explicit LoopbackServer(const std::vector<std::string>& replies, bool stall = false)
      : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    setenv("no_proxy", "127.0.0.1", 1);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 ||
        getsockname(socket_, generic, &size) != 0) {
      throw std::runtime_error("cannot listen on loopback");
    }
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this, replies, stall] {
      for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
        std::array<char, 4096> request{};
        if (recv(client, request.data(), request.size(), 0) <= 0) continue;
        asked.emplace_back(request.data());
        const std::string& bytes = replies[std::min<size_t>(requests++, replies.size() - 1)];
        std::this_thread::sleep_for(std::chrono::milliseconds(50));  // long enough for clients to overlap
        send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        if (stall) recv(client, request.data(), request.size(), 0);
      }
    });
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  std::string url;
  std::atomic<int> requests{0};
  std::vector<std::string> asked;  // for when the client has finished

 private:
  int socket_;
  std::thread thread_;
};

}  // namespace bench
