#include "../store/detached.h"

#include "cancel.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* The thread owns all of it. It is not from Python's allocator, which the thread may outlive. */
typedef struct {
    PGcancel *cancel;
    int bell; /* closed when the request is over */
} CancelRequest;

static void release(CancelRequest *request) {
    PQfreeCancel(request->cancel);
    close(request->bell);
    free(request);
}

/* PQcancel has no deadline, so it runs on a thread that its caller may walk away from. */
static void *send_request(void *argument) {
    CancelRequest *request = argument;
    char ignored[256];
    PQcancel(request->cancel, ignored, sizeof ignored);
    release(request);
    return NULL;
}

void cancel_statement(PGconn *connection, int patience_ms) {
    int bell[2];
    CancelRequest *request = malloc(sizeof *request);
    if (request == NULL || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, bell) < 0) {
        free(request);
        return;
    }
    *request = (CancelRequest){PQgetCancel(connection), bell[1]};
    if (request->cancel == NULL || start_detached(send_request, request) != 0) {
        release(request);
    }
    /* A pooler passes the request on only while the statement's own connection is open. */
    poll(&(struct pollfd){.fd = bell[0], .events = POLLIN}, 1, patience_ms);
    close(bell[0]);
}
