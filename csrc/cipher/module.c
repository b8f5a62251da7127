/* The module yaab._native_cipher. yaab/_reference/cipher.py says what each function does.
 *
 * Nothing here lets go of the GIL, so OS threads can share a Cipher's contexts. */
#include "frames.h"

typedef struct {
    PyObject ob_base;
    Contexts contexts;
    PyObject *key; /* owned: the one that the context for GCM has, or NULL */
} Cipher;

static Contexts *contexts_of(PyObject *self) { return &((Cipher *)self)->contexts; }

static Span span_of(PyObject *bytes) {
    return (Span){PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes)};
}

static int check_size(PyObject *bytes, Py_ssize_t size, const char *what) {
    if (PyBytes_GET_SIZE(bytes) != size) {
        PyErr_Format(PyExc_ValueError, "expected %zd bytes of %s", size, what);
        return -1;
    }
    return 0;
}

static PyObject *crypt_value(PyObject *args, bool encrypts) {
    PyObject *key, *nonce, *data, *associated, *result = NULL;
    if (!PyArg_ParseTuple(args, "SSSS", &key, &nonce, &data, &associated) ||
        check_size(nonce, NONCE_SIZE, "nonce") < 0) {
        return NULL;
    }
    Py_ssize_t size = PyBytes_GET_SIZE(data) + (encrypts ? TAG_SIZE : -TAG_SIZE);
    if (size < 0) {
        Py_RETURN_NONE;
    }
    EVP_CIPHER_CTX *gcm = aes_new(EVP_aes_256_gcm());
    if (gcm != NULL && aes_set_key(gcm, span_of(key)) == 0 &&
        (result = PyBytes_FromStringAndSize(NULL, size)) != NULL) {
        int status = (encrypts ? gcm_encrypt : gcm_decrypt)(gcm, PyBytes_AS_STRING(nonce),
                                                            span_of(associated), span_of(data),
                                                            PyBytes_AS_STRING(result));
        if (status < 0 || (status == 0 && !encrypts)) {
            Py_SETREF(result, status < 0 ? NULL : Py_NewRef(Py_None));
        }
    }
    EVP_CIPHER_CTX_free(gcm);
    return result;
}

static PyObject *encrypt_value(PyObject *Py_UNUSED(module), PyObject *args) {
    return crypt_value(args, true);
}

static PyObject *decrypt_value(PyObject *Py_UNUSED(module), PyObject *args) {
    return crypt_value(args, false);
}

/* A run's steps all come with the same key, and setting one costs as much as a frame. */
static int use_key(Cipher *self, PyObject *key) {
    if (key != self->key) {
        Py_CLEAR(self->key);
        if (aes_set_key(self->contexts.gcm, span_of(key)) < 0) {
            return -1;
        }
        self->key = Py_NewRef(key);
    }
    return 0;
}

/* It decrypts if `nonces` is NULL. The key is set only after the list is made, since making that
 * may run a finalizer, which may use this Cipher. Making bytes runs none. */
static PyObject *crypt_frames(PyObject *self, PyObject *key, PyObject *key_id, PyObject *frames,
                              PyObject *nonces) {
    Contexts *contexts = contexts_of(self);
    Py_ssize_t count = PyTuple_GET_SIZE(frames);
    if (check_size(key_id, KEY_ID_SIZE, "key id") < 0 ||
        (nonces != NULL && check_size(nonces, count * NONCE_SIZE, "nonces") < 0)) {
        return NULL;
    }
    PyObject *results = PyList_New(count);
    if (results != NULL && use_key((Cipher *)self, key) < 0) {
        Py_CLEAR(results);
    }
    const char *id = PyBytes_AS_STRING(key_id);
    for (Py_ssize_t i = 0; results != NULL && i < count; i++) {
        PyObject *frame = PyTuple_GET_ITEM(frames, i), *result = NULL;
        if (!PyBytes_Check(frame)) {
            PyErr_SetString(PyExc_TypeError, "a frame is bytes");
        } else if (nonces == NULL) {
            result = decrypt_frame(contexts, id, span_of(frame));
        } else {
            const char *nonce = PyBytes_AS_STRING(nonces) + i * NONCE_SIZE;
            result = encrypt_frame(contexts, id, nonce, span_of(frame));
        }
        if (result == NULL) {
            Py_CLEAR(results);
        } else {
            PyList_SET_ITEM(results, i, result);
        }
    }
    return results;
}

static PyObject *encrypt_frames(PyObject *self, PyObject *args) {
    PyObject *key, *key_id, *frames, *nonces;
    return PyArg_ParseTuple(args, "SSO!S", &key, &key_id, &PyTuple_Type, &frames, &nonces)
               ? crypt_frames(self, key, key_id, frames, nonces)
               : NULL;
}

static PyObject *decrypt_frames(PyObject *self, PyObject *args) {
    PyObject *key, *key_id, *frames;
    return PyArg_ParseTuple(args, "SSO!", &key, &key_id, &PyTuple_Type, &frames)
               ? crypt_frames(self, key, key_id, frames, NULL)
               : NULL;
}

static PyObject *permuted(PyObject *self, PyObject *number, bool backwards) {
    uint64_t name = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred() || permute_name(contexts_of(self)->ecb, &name, backwards) < 0) {
        return NULL;
    }
    return PyLong_FromUnsignedLongLong(name);
}

static PyObject *stored_name(PyObject *self, PyObject *name) { return permuted(self, name, false); }

static PyObject *clear_name(PyObject *self, PyObject *name) { return permuted(self, name, true); }

static PyObject *cipher_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *key;
    PyObject *self = PyArg_ParseTuple(args, "S", &key) ? type->tp_alloc(type, 0) : NULL;
    if (self == NULL) {
        return NULL;
    }
    Contexts *contexts = contexts_of(self);
    if ((contexts->gcm = aes_new(EVP_aes_256_gcm())) == NULL ||
        (contexts->ecb = aes_new(EVP_aes_256_ecb())) == NULL ||
        aes_set_key(contexts->ecb, span_of(key)) < 0) {
        Py_CLEAR(self);
    }
    return self;
}

static void cipher_free(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    EVP_CIPHER_CTX_free(contexts_of(self)->gcm);
    EVP_CIPHER_CTX_free(contexts_of(self)->ecb);
    Py_XDECREF(((Cipher *)self)->key);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"encrypt_frames", encrypt_frames, METH_VARARGS, NULL},
    {"decrypt_frames", decrypt_frames, METH_VARARGS, NULL},
    {"stored_name", stored_name, METH_O, NULL},
    {"clear_name", clear_name, METH_O, NULL},
    {NULL},
};

static PyType_Slot cipher_slots[] = {
    {Py_tp_new, cipher_new},
    {Py_tp_dealloc, cipher_free},
    {Py_tp_methods, methods},
    {0, NULL},
};

static PyType_Spec cipher_spec = {
    .name = "yaab._native_cipher.Cipher",
    .basicsize = sizeof(Cipher),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = cipher_slots,
};

static int add_cipher(PyObject *module) {
    PyObject *type = PyType_FromModuleAndSpec(module, &cipher_spec, NULL);
    int status = PyModule_AddObjectRef(module, "Cipher", type);
    Py_XDECREF(type);
    return status;
}

static PyMethodDef functions[] = {
    {"encrypt", encrypt_value, METH_VARARGS, NULL},
    {"decrypt", decrypt_value, METH_VARARGS, NULL},
    {NULL},
};

static PyModuleDef_Slot module_slots[] = {{Py_mod_exec, add_cipher}, {0, NULL}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "_native_cipher",
    .m_methods = functions,
    .m_slots = module_slots,
};

PyMODINIT_FUNC PyInit__native_cipher(void) { return PyModuleDef_Init(&definition); }
