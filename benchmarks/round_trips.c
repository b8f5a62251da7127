/* The Redis floor: commands sent one at a time with no client library. floors.py compiles it. */

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

/* Sends `count` commands of `size` bytes each. Returns how many in a row were answered with 1. */
int round_trips(int connection, const char *commands, int size, int count, int spin) {
    for (int done = 0; done < count; done++, commands += size) {
        if (send(connection, commands, size, 0) != size) {
            return done;
        }
        char reply[64];
        ssize_t got;
        while ((got = recv(connection, reply, sizeof reply, spin ? MSG_DONTWAIT : 0)) < 0 &&
               errno == EAGAIN) {
            sched_yield();
        }
        if (got != 4 || memcmp(reply, ":1\r\n", 4) != 0) {
            return done;
        }
    }
    return count;
}
