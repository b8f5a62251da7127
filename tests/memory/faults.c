/* Deliberate faults. scripts/sanitize calls them to prove that a sanitizer is watching. */
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

int read_freed_memory(void) {
    int *volatile block = malloc(sizeof(int));
    free(block);
    return *block;
}

int overflow(void) {
    volatile int largest = INT_MAX;
    return largest + 1;
}

static volatile int shared;

static void *count(void *unused) {
    for (int i = 0; i < 1000; i++) {
        shared++;
    }
    return unused;
}

int race(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, count, NULL);
    count(NULL);
    return pthread_join(thread, NULL);
}
