/* Preloaded into a child process, it counts the memory in use and refuses allocations on demand.
 * With PYTHONMALLOC=malloc it sees Python's, ours and those of every library. */
#define _GNU_SOURCE
#include <Python.h>

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>

static __typeof__(malloc) *next_malloc;
static __typeof__(calloc) *next_calloc;
static __typeof__(realloc) *next_realloc;
static __typeof__(aligned_alloc) *next_aligned_alloc;
static __typeof__(posix_memalign) *next_posix_memalign;
static __typeof__(free) *next_free;

/* All at once, because dlsym may itself have something to free later on. */
static void find_next(void) {
    if (next_free == NULL) {
        next_free = dlsym(RTLD_NEXT, "free");
        next_malloc = dlsym(RTLD_NEXT, "malloc");
        next_calloc = dlsym(RTLD_NEXT, "calloc");
        next_realloc = dlsym(RTLD_NEXT, "realloc");
        next_aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
        next_posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    }
}

atomic_long blocks_in_use, bytes_in_use;
/* Of the latest call_refusing. */
long allocations;
size_t bytes_asked;

static long first_refused, last_refused;
static _Thread_local bool watching __attribute__((tls_model("initial-exec")));

/* CPython 3.12 and 3.13 crash if they cannot make a function, as for a generator expression. And
 * CPython tries for ever to make the int that it needs in order to unwind a long function. */
static bool interpreter_must_have(size_t size) {
    size_t header_for_the_collector = 2 * sizeof(void *);
    return (PY_MINOR_VERSION == 12 || PY_MINOR_VERSION == 13) &&
           (size == sizeof(PyFunctionObject) + header_for_the_collector ||
            size == sizeof(PyLongObject));
}

static bool refuses(size_t size) {
    if (!watching || interpreter_must_have(size)) {
        return false;
    }
    bytes_asked += size;
    if (++allocations < first_refused || allocations > last_refused) {
        return false;
    }
    errno = ENOMEM;
    return true;
}

static void *counted(void *block) {
    blocks_in_use += block != NULL;
    bytes_in_use += (long)malloc_usable_size(block);
    return block;
}

void *malloc(size_t size) {
    find_next();
    return refuses(size) ? NULL : counted(next_malloc(size));
}

void *calloc(size_t count, size_t size) {
    find_next();
    return refuses(count * size) ? NULL : counted(next_calloc(count, size));
}

void *realloc(void *block, size_t size) {
    find_next();
    if (refuses(size)) {
        return NULL;
    }
    long old_size = (long)malloc_usable_size(block);
    void *moved = next_realloc(block, size);
    if (block != NULL && (moved != NULL || size == 0)) {
        blocks_in_use--;
        bytes_in_use -= old_size;
    }
    return counted(moved);
}

/* Uncounted, these two would make `free` hide a leak. They are never refused. */
void *aligned_alloc(size_t alignment, size_t size) {
    find_next();
    return counted(next_aligned_alloc(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    find_next();
    int error = next_posix_memalign(block, alignment, size);
    counted(error == 0 ? *block : NULL);
    return error;
}

void free(void *block) {
    find_next();
    blocks_in_use -= block != NULL;
    bytes_in_use -= (long)malloc_usable_size(block);
    next_free(block);
}

/* Calls `function`, and refuses its allocations from number `first` to `last`, counting from 1. */
PyObject *call_refusing(PyObject *function, long first, long last) {
    first_refused = first;
    last_refused = last;
    allocations = 0;
    bytes_asked = 0;
    watching = true;
    PyObject *result = PyObject_CallNoArgs(function);
    watching = false;
    return result;
}
