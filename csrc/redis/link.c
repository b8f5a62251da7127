#include "link.h"

#include "dial.h"
#include "reply.h"

#include <errno.h>
#include <openssl/err.h>
#include <sched.h>
#include <sys/socket.h>

enum { CHUNK_SIZE = 16 << 10, SPIN_US = 100, REST_FACTOR = 20, LONGEST_REST_US = 1000000 };

/* After a read or a write that moved nothing: the poll events to wait for, or -1. */
static int setback(Link *link, Call *call, ssize_t result, int events) {
    if (link->tls != NULL) {
        /* TLS 1.3 refuses a client's certificate only after the handshake. */
        Failure breach = link->has_answered ? FAILURE_TRANSIENT : FAILURE_PERMANENT;
        return tls_setback(call, link->tls, (int)result, breach);
    }
    if (result < 0 && must_wait()) {
        return events;
    }
    return call_fail(call, FAILURE_TRANSIENT, "the connection was lost: %s",
                     result == 0 ? "the server closed it" : strerror(errno));
}

/* 0 if something arrived, else as `setback`. */
static int receive(Link *link, Call *call) {
    char chunk[CHUNK_SIZE];
    ssize_t count;
    if (link->tls == NULL) {
        count = recv(link->descriptor, chunk, sizeof chunk, 0);
    } else {
        ERR_clear_error();
        count = SSL_read(link->tls, chunk, sizeof chunk);
    }
    if (count <= 0) {
        return setback(link, call, count, POLLIN);
    }
    return redisReaderFeed(link->reader, chunk, (size_t)count) == REDIS_OK ? 0
                                                                           : out_of_memory(call);
}

static ssize_t transmit(Link *link, const char *data, size_t size) {
    if (link->tls == NULL) {
        return send_quietly(link->descriptor, data, size);
    }
    ERR_clear_error();
    return SSL_write(link->tls, data, (int)Py_MIN(size, (size_t)INT_MAX));
}

static int wait_on(Link *link, Call *call, int events) {
    return events <= 0 ? events
                       : wait_for(call, link->descriptor, events, link->settings->patience_ms);
}

/* Being put to sleep and woken takes as long as a server on this host needs to answer. So while
 * its answers come that fast, we stay awake for them, and let others use the CPU meanwhile. */
static int receive_soon(Link *link, Call *call) {
    int events = receive(link, call);
    if (events <= 0) {
        return events;
    }
    int64_t start = steady_us(), spent = 0;
    while (events > 0 && link->is_quick && start >= link->spin_from_us && spent < SPIN_US) {
        sched_yield();
        events = receive(link, call);
        spent = steady_us() - start;
    }
    if (spent >= SPIN_US) {
        /* On a busy machine, one yield can cost a whole time slice. */
        link->spin_from_us = start + Py_MIN(spent * REST_FACTOR, LONGEST_REST_US);
    }
    int status = wait_on(link, call, events);
    link->is_quick = steady_us() - start < SPIN_US;
    return status;
}

void link_begin(Link *link, size_t word_count) {
    text_add_header(&link->unsent, '*', word_count);
    link->owed++;
}

void link_queue(Link *link, const Bytes *words, size_t count) {
    link_begin(link, count);
    for (size_t i = 0; i < count; i++) {
        text_add_word(&link->unsent, &words[i], 1);
    }
}

int link_flush(Link *link, Call *call) {
    if (link->unsent.failed) {
        return out_of_memory(call);
    }
    while (link->sent < link->unsent.size) {
        ssize_t count =
            transmit(link, link->unsent.data + link->sent, link->unsent.size - link->sent);
        if (count > 0) {
            link->sent += (size_t)count;
            continue;
        }
        /* A proxy may take no more from us until we have taken its replies. */
        int writing = setback(link, call, count, POLLOUT);
        int reading = writing < 0 ? -1 : receive(link, call);
        if (wait_on(link, call, reading <= 0 ? reading : reading | writing) < 0) {
            return -1;
        }
    }
    text_clear(&link->unsent);
    link->sent = 0;
    return 0;
}

/* Leaves `*reply` NULL if no whole one has been received. */
static int parse(Link *link, Call *call, redisReply **reply) {
    void *parsed = NULL;
    int status = redisReaderGetReply(link->reader, &parsed);
    *reply = parsed;
    if (status == REDIS_OK) {
        return 0;
    }
    if (link->reader->err == REDIS_ERR_OOM) {
        return out_of_memory(call);
    }
    return call_fail(call, link->has_answered ? FAILURE_TRANSIENT : FAILURE_PERMANENT,
                     "the server does not speak Redis's protocol");
}

redisReply *link_reply(Link *link, Call *call) {
    redisReply *reply;
    while (parse(link, call, &reply) == 0) {
        if (reply != NULL) {
            link->owed--;
            link->has_answered = true;
            return reply;
        }
        if (receive_soon(link, call) < 0) {
            break;
        }
    }
    return NULL;
}

int link_unasked(Link *link, Call *call, redisReply **reply) {
    int status;
    while ((status = parse(link, call, reply)) == 0 && *reply == NULL &&
           (status = receive(link, call)) == 0) {
    }
    return status < 0 ? -1 : 0;
}

/* Sends the one command that is queued. If it holds a secret, the server's words are not passed
 * on, since they may quote it. */
static int confirm(Link *link, Call *call, bool holds_secret) {
    redisReply *reply = link_flush(link, call) < 0 ? NULL : link_reply(link, call);
    if (reply == NULL) {
        return -1;
    }
    int status = 0;
    if (reply->type == REDIS_REPLY_ERROR) {
        status = holds_secret && reply_failure(reply) != FAILURE_TRANSIENT
                     ? call_fail(call, FAILURE_PERMANENT,
                                 "the server refused the user name or the password")
                     : reply_fail(call, reply);
    }
    freeReplyObject(reply);
    return status;
}

static int log_in(Link *link, Call *call, const char *login) {
    const char *space = strchr(login, ' ');
    if (space == NULL) {
        return 0;
    }
    if (space == login) {
        LINK_QUEUE(link, LITERAL("AUTH"), bytes_of(space + 1));
    } else {
        LINK_QUEUE(link, LITERAL("AUTH"), {login, (size_t)(space - login)}, bytes_of(space + 1));
    }
    return confirm(link, call, true);
}

static int introduce(Link *link, Call *call) {
    const Settings *settings = link->settings;
    if (settings->client_name != NULL) {
        LINK_QUEUE(link, LITERAL("CLIENT"), LITERAL("SETNAME"), bytes_of(settings->client_name));
        if (confirm(link, call, false) < 0) {
            return -1;
        }
    }
    if (settings->database == 0) {
        return 0;
    }
    Digits room;
    LINK_QUEUE(link, LITERAL("SELECT"), decimal(&room, settings->database));
    return confirm(link, call, false);
}

int link_open(Link *link, Call *call, const char *host, int port, SSL_CTX *context) {
    const Settings *settings = link->settings;
    if ((link->reader = redisReaderCreate()) == NULL) {
        return out_of_memory(call);
    }
    if ((link->descriptor = dial(call, host, port, &link->turn, settings->patience_ms)) < 0) {
        return -1;
    }
    if (context != NULL &&
        (link->tls = tls_start(call, context, settings, host, &link->descriptor)) == NULL) {
        return -1;
    }
    char *login;
    if (call_for_text(call, settings->login, &login) < 0) {
        return -1;
    }
    int status = log_in(link, call, login);
    PyMem_RawFree(login);
    return status < 0 ? -1 : introduce(link, call);
}

void link_close(Link *link) {
    SSL_free(link->tls);
    if (link->descriptor >= 0) {
        close(link->descriptor);
    }
    if (link->reader != NULL) {
        redisReaderFree(link->reader);
    }
    text_free(&link->unsent);
    *link = (Link){.settings = link->settings, .turn = link->turn, .descriptor = -1};
}
