/* Opens sockets, with a deadline on every wait, the name lookup's too. */
#ifndef YAAB_REDIS_DIAL_H
#define YAAB_REDIS_DIAL_H

#include "text.h"

/* A connected socket that never blocks, or -1. If `port` is 0, `host` is a Unix socket's path.
 * It tries the host's addresses from number `*turn` on, and leaves there the one that it reached.
 */
int dial(Call *call, const char *host, int port, size_t *turn, int64_t patience_ms);

/* send(2) that raises no SIGPIPE. */
ssize_t send_quietly(int descriptor, const void *data, size_t size);

/* Whether errno says only that the socket is not ready. */
bool must_wait(void);

int wait_for(Call *call, int descriptor, int events, int64_t patience_ms);

#endif
