/* Threads for library calls that have no deadline, and that their caller may walk away from. */
#ifndef YAAB_DETACHED_H
#define YAAB_DETACHED_H

#include "../compat.h" /* Python.h comes first, and asks for POSIX. */

#include <pthread.h>
#include <signal.h>

/* Returns 0, or an errno value. The thread takes no signal, and must not touch Python. */
static inline int start_detached(void *(*work)(void *), void *argument) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(&thread, NULL, work, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code == 0) {
        pthread_detach(thread);
    }
    return code;
}

#endif
