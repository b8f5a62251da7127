"""Leaks to plant, so as to show that the measure of growth catches them."""

import ctypes
import mmap

from tests.memory.workload import TEXT

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_void_p
_kept = []
_buffer = bytearray()
_spare_references = [TEXT] * 10_000


def an_object():
    _kept.append(object())


def a_reference():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(TEXT))


def a_release_too_many():
    """The list is never freed, so the text is not either."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_spare_references))
    ctypes.pythonapi.Py_DecRef(ctypes.py_object(TEXT))


def raw_memory():
    _libc.malloc(ctypes.c_size_t(1))


def a_growing_buffer():
    _buffer.extend(bytes(8))


def a_mapped_page():
    size, access = ctypes.c_size_t(mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_WRITE
    page = _libc.mmap(None, size, access, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, ctypes.c_long(0))
    ctypes.memset(page, 1, 1)


def steadily(leak, thread_number):
    leak()


def in_one_thread(leak, thread_number):
    if thread_number == 17:
        leak()
