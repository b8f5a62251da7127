/* What a store was opened with. It all points into Python objects that the store keeps alive.
 * yaab/_native_redis.pyi says what each means. */
#ifndef YAAB_REDIS_SETTINGS_H
#define YAAB_REDIS_SETTINGS_H

#include "text.h"

/* A string that was not given is NULL. */
typedef struct {
    const char *ca_file;
    const char *ca_folder;
    const char *ca_text;
    const char *certificate_file;
    const char *key_file;
    const char *key_password;
    const char *ciphers;
    int min_version;
    int checks_certificate;
    int checks_host;
    /* Owned bytes, or NULL: where Python finds the system's authorities. */
    PyObject *system_ca_file;
    PyObject *system_ca_folder;
} TlsSettings;

typedef struct {
    PyObject *login;
    const char *client_name;
    long long database;
    long long patience_ms;
    bool uses_tls;
    TlsSettings tls;
} Settings;

#endif
