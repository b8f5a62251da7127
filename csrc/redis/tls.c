#include "tls.h"

#include "dial.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

/* OpenSSL's own socket transport would raise SIGPIPE. */
static BIO_METHOD *transport;
static CRYPTO_ONCE transport_once = CRYPTO_ONCE_STATIC_INIT;

static int moved(BIO *bio, ssize_t count, int direction) {
    BIO_clear_retry_flags(bio);
    if (count < 0 && must_wait()) {
        BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    }
    return (int)count;
}

static int transport_write(BIO *bio, const char *data, int size) {
    return moved(bio, send_quietly(*(int *)BIO_get_data(bio), data, size), BIO_FLAGS_WRITE);
}

static int transport_read(BIO *bio, char *data, int size) {
    return moved(bio, recv(*(int *)BIO_get_data(bio), data, size, 0), BIO_FLAGS_READ);
}

static long transport_control(BIO *Py_UNUSED(bio), int command, long Py_UNUSED(number),
                              void *Py_UNUSED(pointer)) {
    return command == BIO_CTRL_FLUSH;
}

static void define_transport(void) {
    transport = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "yaab socket");
    if (transport != NULL) {
        BIO_meth_set_write(transport, transport_write);
        BIO_meth_set_read(transport, transport_read);
        BIO_meth_set_ctrl(transport, transport_control);
    }
}

/* Empties OpenSSL's queue of errors, which Python's ssl module shares. */
static int fail(Call *call, Failure failure, const char *what) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return call_fail(call, failure, "%s: %s", what, reason == NULL ? "no reason given" : reason);
}

static bool trust_text(SSL_CTX *context, const char *text) {
    BIO *source = BIO_new_mem_buf(text, -1);
    bool trusted = false;
    X509 *found;
    while (source != NULL && (found = PEM_read_bio_X509(source, NULL, NULL, "")) != NULL) {
        trusted |= X509_STORE_add_cert(SSL_CTX_get_cert_store(context), found);
        X509_free(found);
    }
    BIO_free(source);
    if (trusted) {
        ERR_clear_error(); /* The end of the text counts as one. */
    }
    return trusted;
}

/* Like OpenSSL's own defaults, a place that cannot be read adds nothing and is no error. */
static void trust_system(SSL_CTX *context, const TlsSettings *settings) {
    if (settings->system_ca_file != NULL) {
        SSL_CTX_load_verify_locations(context, PyBytes_AS_STRING(settings->system_ca_file), NULL);
    }
    if (settings->system_ca_folder != NULL) {
        SSL_CTX_load_verify_locations(context, NULL, PyBytes_AS_STRING(settings->system_ca_folder));
    }
    ERR_clear_error();
}

static bool load_authorities(SSL_CTX *context, const TlsSettings *settings) {
    trust_system(context, settings);
    return ((settings->ca_file == NULL && settings->ca_folder == NULL) ||
            SSL_CTX_load_verify_locations(context, settings->ca_file, settings->ca_folder)) &&
           (settings->ca_text == NULL || trust_text(context, settings->ca_text));
}

static bool load_identity(SSL_CTX *context, const TlsSettings *settings) {
    /* With no password at all, OpenSSL would ask for one on the terminal. */
    const char *password = settings->key_password == NULL ? "" : settings->key_password;
    const char *key = settings->key_file == NULL ? settings->certificate_file : settings->key_file;
    SSL_CTX_set_default_passwd_cb_userdata(context, (void *)password);
    return SSL_CTX_use_certificate_chain_file(context, settings->certificate_file) &&
           SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) &&
           SSL_CTX_check_private_key(context);
}

SSL_CTX *tls_load(Call *call, const TlsSettings *settings) {
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    const char *problem = NULL;
    if (context == NULL ||
        !SSL_CTX_set_min_proto_version(context, Py_MAX(settings->min_version, TLS1_2_VERSION)) ||
        (settings->ciphers != NULL && !SSL_CTX_set_cipher_list(context, settings->ciphers))) {
        problem = "cannot set up TLS";
    } else if (settings->checks_certificate && !load_authorities(context, settings)) {
        problem = "cannot load the CA certificates";
    } else if (settings->certificate_file != NULL && !load_identity(context, settings)) {
        problem = "cannot load the client certificate and its key";
    }
    if (problem != NULL) {
        fail(call, FAILURE_PERMANENT, problem);
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_verify(context, settings->checks_certificate ? SSL_VERIFY_PEER : SSL_VERIFY_NONE,
                       NULL);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

static bool name_peer(SSL *tls, const char *host, bool checks_host) {
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    bool is_address = address != NULL;
    ASN1_OCTET_STRING_free(address);
    if (is_address) {
        return !checks_host || X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host);
    }
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(tls, host) && (!checks_host || SSL_set1_host(tls, host));
}

static int shake_hands(Call *call, SSL *tls, int descriptor, int64_t patience_ms) {
    for (;;) {
        ERR_clear_error();
        int result = SSL_connect(tls);
        if (result == 1) {
            return 0;
        }
        long verdict = SSL_get_verify_result(tls);
        if (verdict != X509_V_OK && SSL_get_verify_mode(tls) != SSL_VERIFY_NONE) {
            ERR_clear_error();
            return call_fail(call, FAILURE_PERMANENT, "the server's certificate was refused: %s",
                             X509_verify_cert_error_string(verdict));
        }
        int events = tls_setback(call, tls, result, FAILURE_PERMANENT);
        if (events < 0 || wait_for(call, descriptor, events, patience_ms) < 0) {
            return -1;
        }
    }
}

SSL *tls_start(Call *call, SSL_CTX *context, const Settings *settings, const char *host,
               int *descriptor) {
    bool defined = CRYPTO_THREAD_run_once(&transport_once, define_transport) && transport != NULL;
    SSL *tls = defined ? SSL_new(context) : NULL;
    BIO *bio =
        tls != NULL && name_peer(tls, host, settings->tls.checks_host) ? BIO_new(transport) : NULL;
    if (bio == NULL) {
        fail(call, FAILURE_PERMANENT, "cannot set up TLS");
    } else {
        BIO_set_data(bio, descriptor);
        BIO_set_init(bio, 1);
        SSL_set_bio(tls, bio, bio);
        if (shake_hands(call, tls, *descriptor, settings->patience_ms) == 0) {
            return tls;
        }
    }
    SSL_free(tls);
    return NULL;
}

int tls_setback(Call *call, SSL *tls, int result, Failure breach) {
    switch (SSL_get_error(tls, result)) {
    case SSL_ERROR_WANT_READ:
        return POLLIN;
    case SSL_ERROR_WANT_WRITE:
        return POLLOUT;
    case SSL_ERROR_SSL:
        return fail(call, breach, "TLS failed");
    default:
        ERR_clear_error();
        return call_fail(call, FAILURE_TRANSIENT, "the connection was lost");
    }
}
