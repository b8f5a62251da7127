/* One connection to one server. We do the I/O, so that every wait has a deadline and answers
 * Ctrl-C, and hiredis parses the replies. After any failure, except that a nonblocking call would
 * have to wait, the link must be closed. */
#ifndef YAAB_REDIS_LINK_H
#define YAAB_REDIS_LINK_H

#include "tls.h"

#include <hiredis/hiredis.h>
#include <time.h>

typedef struct {
    const Settings *settings;
    size_t turn;    /* which of the host's addresses is in use, or is to be tried first */
    int descriptor; /* -1 while closed */
    SSL *tls;
    redisReader *reader;
    Text unsent;
    size_t sent; /* how much of that an unfinished flush got rid of */
    size_t owed; /* replies that are still to come */
    bool has_answered;
    bool is_quick; /* the last wait for a reply was very short */
    int64_t spin_from_us;
} Link;

static inline int64_t read_clock_us(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* This clock also runs while the machine sleeps. */
static inline int64_t steady_us(void) { return read_clock_us(CLOCK_BOOTTIME); }

/* Connects and logs in. `context` is NULL for no TLS. */
int link_open(Link *link, Call *call, const char *host, int port, SSL_CTX *context);

/* Writes nothing, so it is also right for a connection that was inherited through a fork. */
void link_close(Link *link);

/* Starts a command in `unsent`. The caller adds that many words. */
void link_begin(Link *link, size_t word_count);

/* Adds a whole command to `unsent`. */
void link_queue(Link *link, const Bytes *words, size_t count);
#define LINK_QUEUE(link, ...) link_queue(link, BYTES_LIST(__VA_ARGS__))

int link_flush(Link *link, Call *call);

/* The next reply, which may be an error. The caller frees it by freeReplyObject. */
redisReply *link_reply(Link *link, Call *call);

/* The same for what a subscriber is sent. It does not wait, and may leave `*reply` NULL. */
int link_unasked(Link *link, Call *call, redisReply **reply);

#endif
