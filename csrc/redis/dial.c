#include "dial.h"

#include "../store/detached.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Below the idle limits of common load balancers and NAT gateways. */
enum { KEEPALIVE_SECONDS = 60 };

/* getaddrinfo cannot be interrupted, so it runs on a thread that its caller may walk away from. */
typedef struct {
    atomic_int holders;
    atomic_int code;
    int bell[2];
    struct addrinfo *addresses;
    char service[8];
    char host[];
} Lookup;

ssize_t send_quietly(int descriptor, const void *data, size_t size) {
    return send(descriptor, data, size, MSG_NOSIGNAL);
}

bool must_wait(void) { return errno == EAGAIN || errno == EINTR; }

int wait_for(Call *call, int descriptor, int events, int64_t patience_ms) {
    return call_poll(call, &(struct pollfd){descriptor, (short)events, 0}, 1, patience_ms);
}

static int cannot_connect(Call *call, int code) {
    Failure failure = code == EACCES ? FAILURE_PERMANENT : FAILURE_TRANSIENT;
    return call_fail(call, failure, "cannot connect: %s", strerror(code));
}

static void release(Lookup *lookup) {
    if (atomic_fetch_sub(&lookup->holders, 1) > 1) {
        return;
    }
    if (lookup->addresses != NULL) {
        freeaddrinfo(lookup->addresses);
    }
    if (lookup->bell[0] >= 0) {
        close(lookup->bell[0]);
        close(lookup->bell[1]);
    }
    free(lookup);
}

static void resolve(Lookup *lookup, int flags) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    lookup->code = getaddrinfo(lookup->host, lookup->service, &hints, &lookup->addresses);
}

static void *resolve_and_ring(void *argument) {
    Lookup *lookup = argument;
    resolve(lookup, 0);
    send_quietly(lookup->bell[1], "", 1);
    release(lookup);
    return NULL;
}

static int resolve_name(Call *call, Lookup *lookup, int64_t patience_ms) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lookup->bell) < 0) {
        lookup->bell[0] = -1;
        return cannot_connect(call, errno);
    }
    lookup->holders = 2;
    int code = start_detached(resolve_and_ring, lookup);
    if (code != 0) {
        lookup->holders = 1;
        return cannot_connect(call, code);
    }
    if (wait_for(call, lookup->bell[0], POLLIN, patience_ms) < 0) {
        return -1;
    }
    code = lookup->code;
    return code == 0 ? 0
                     : call_fail(call, FAILURE_TRANSIENT, "cannot look up the host: %s",
                                 gai_strerror(code));
}

static int connect_to(Call *call, const struct sockaddr *address, socklen_t size,
                      int64_t patience_ms) {
    int descriptor = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) {
        return cannot_connect(call, errno);
    }
    int code = connect(descriptor, address, size) == 0 ? 0 : errno;
    if (code == EINPROGRESS) {
        if (wait_for(call, descriptor, POLLOUT, patience_ms) < 0) {
            close(descriptor);
            return -1;
        }
        getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    }
    if (code != 0) {
        close(descriptor);
        return cannot_connect(call, code);
    }
    return descriptor;
}

static int dial_path(Call *call, const char *path, int64_t patience_ms) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        return call_fail(call, FAILURE_PERMANENT, "the socket's path is too long");
    }
    memcpy(address.sun_path, path, strlen(path) + 1);
    return connect_to(call, (struct sockaddr *)&address, sizeof address, patience_ms);
}

/* Counting goes round the list, which is not empty. */
static const struct addrinfo *address_at(const struct addrinfo *first, size_t index) {
    const struct addrinfo *address = first;
    for (; index > 0; index--) {
        address = address->ai_next == NULL ? first : address->ai_next;
    }
    return address;
}

static int dial_first(Call *call, const struct addrinfo *addresses, size_t *turn,
                      int64_t patience_ms) {
    size_t count = 0;
    for (const struct addrinfo *address = addresses; address != NULL; address = address->ai_next) {
        count++;
    }
    int descriptor = -1;
    for (size_t tried = 0; tried < count; tried++, ++*turn) {
        *turn %= count;
        const struct addrinfo *address = address_at(addresses, *turn);
        descriptor = connect_to(call, address->ai_addr, address->ai_addrlen, patience_ms);
        if (descriptor >= 0 || call->failure == FAILURE_RAISED) {
            break;
        }
    }
    if (descriptor >= 0) {
        setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
        setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    }
    return descriptor;
}

int dial(Call *call, const char *host, int port, size_t *turn, int64_t patience_ms) {
    if (port == 0) {
        return dial_path(call, host, patience_ms);
    }
    /* Not Python's allocator, since the lookup may outlive the interpreter. */
    Lookup *lookup = calloc(1, sizeof(Lookup) + strlen(host) + 1);
    if (lookup == NULL) {
        return out_of_memory(call);
    }
    lookup->holders = 1;
    lookup->bell[0] = -1;
    memcpy(lookup->host, host, strlen(host) + 1);
    PyOS_snprintf(lookup->service, sizeof lookup->service, "%d", port);
    resolve(lookup, AI_NUMERICHOST);
    int descriptor = lookup->code == 0 || resolve_name(call, lookup, patience_ms) == 0
                         ? dial_first(call, lookup->addresses, turn, patience_ms)
                         : -1;
    release(lookup);
    return descriptor;
}
