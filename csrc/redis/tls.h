/* TLS on a socket that never blocks. hiredis 0.14 has none, and later ones check no host name. */
#ifndef YAAB_REDIS_TLS_H
#define YAAB_REDIS_TLS_H

#include "settings.h"

#include <openssl/ssl.h>

/* Reads the certificate files. The caller frees the result. */
SSL_CTX *tls_load(Call *call, const TlsSettings *settings);

/* Shakes hands. The caller frees the result, and keeps `descriptor` where it is until then. */
SSL *tls_start(Call *call, SSL_CTX *context, const Settings *settings, const char *host,
               int *descriptor);

/* After an SSL function returned `result` without success: the poll events to wait for, or -1.
 * A breach of the protocol is a failure of the kind `breach`. */
int tls_setback(Call *call, SSL *tls, int result, Failure breach);

#endif
