#pragma once

namespace bench {

/// Makes SIGINT, SIGTERM and SIGHUP a request to stop, which long loops poll. Blocking calls return EINTR.
void catch_interrupts();

/// How many such signals have arrived.
int interrupts();

}  // namespace bench
