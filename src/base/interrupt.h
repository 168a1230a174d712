#pragma once

namespace bench {

/// Makes SIGINT, SIGTERM and SIGHUP a request to stop, which long loops poll. Blocking calls return EINTR.
void catch_interrupts();

/// How many such signals have arrived.
int interrupts();
void throw_if_interrupted();

/// How often the process has been sent SIGCONT since catch_interrupts(), as by a shell's `fg`.
int continuations();

}  // namespace bench
