#include "watch.h"

#if PY_VERSION_HEX < 0x030C0000

void watch_start(Core *Py_UNUSED(core)) {}
void watch_stop(Core *Py_UNUSED(core)) {}

const uint64_t *watch_dict(const Core *Py_UNUSED(core), PyObject *dict) {
    return &((PyDictObject *)dict)->ma_version_tag;
}

#else

/* Dicts share counters by address. A collision costs one needless walk, and in return there is no
 * table to keep. The callback is given no context, so the counters are global; the GIL guards them.
 */
enum { COUNTER_BITS = 12 };
static uint64_t counters[1 << COUNTER_BITS];

static uint64_t *counter_of(PyObject *dict) {
    return &counters[((uint64_t)(uintptr_t)dict * 0x9E3779B97F4A7C15U) >> (64 - COUNTER_BITS)];
}

static int count_change(PyDict_WatchEvent event, PyObject *dict, PyObject *Py_UNUSED(key),
                        PyObject *Py_UNUSED(value)) {
    *counter_of(dict) += event != PyDict_EVENT_DEALLOCATED;
    return 0;
}

void watch_start(Core *core) {
    /* An interpreter has few watchers to give. Without one, every dict is walked. */
    core->dict_watcher = PyDict_AddWatcher(count_change);
    if (core->dict_watcher < 0) {
        PyErr_Clear();
    }
}

void watch_stop(Core *core) {
    if (core->dict_watcher > 0 && PyDict_ClearWatcher(core->dict_watcher) < 0) {
        PyErr_Clear();
    }
    core->dict_watcher = -1;
}

const uint64_t *watch_dict(const Core *core, PyObject *dict) {
    if (core->dict_watcher < 0) {
        return NULL;
    }
    if (PyDict_Watch(core->dict_watcher, dict) < 0) {
        PyErr_Clear();
        return NULL;
    }
    return counter_of(dict);
}

#endif
