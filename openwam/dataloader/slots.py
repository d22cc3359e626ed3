"""Shared memory that a worker lends to the training process, and uses again once it comes back.

Fresh memory costs a page fault for every 4 kB, which for a clip is more than reading it.
"""

import os
import threading
import uuid
import weakref
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import torch

from openwam.cache.memory_file import IS_SUPPORTED, reopen

MAX_SLOTS = 256  # For each worker, where a slot takes a descriptor.
_HEADER_BYTES = 64  # The first byte holds the slot's state.
_HOME, _LENT, _RETIRED = 0, 1, 2


class Lender:
    """Stands for one worker. While a receiver holds it, that worker's slots stay mapped there,
    which saves mapping them, and faulting their pages in, for every batch."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.mapped: dict[str, np.ndarray] = {}

    def __reduce__(self) -> tuple:
        return _lender_named, (self._name,)


_lenders: weakref.WeakValueDictionary[str, Lender] = weakref.WeakValueDictionary()


def _lender_named(name: str) -> Lender:
    return _lenders.get(name) or _lenders.setdefault(name, Lender(name))


@dataclass(frozen=True)
class Loan:
    """Unpickles as the slot's bytes, which go back when the last view of them is dropped."""

    lender: Lender
    link: str
    name: str

    def __reduce__(self) -> tuple:
        return _borrow, (self.lender, self.link, self.name)


class _Slot:
    def __init__(self, capacity: int, lender: Lender) -> None:
        name = f"openwam-clip-{uuid.uuid4().hex}"
        descriptor = os.memfd_create(name)  # Unlike /dev/shm, it has no quota.
        weakref.finalize(self, os.close, descriptor).atexit = False
        os.ftruncate(descriptor, _HEADER_BYTES + capacity)
        self.capacity, self.memory = capacity, _mapped(descriptor)
        self.address = self.memory.ctypes.data + _HEADER_BYTES
        self.loan = Loan(lender, f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}", name)
        self.lease: weakref.ref[np.ndarray] | None = None

    @property
    def is_unused(self) -> bool:
        # In this order: a slot is lent only while its bytes are still in use here.
        return (self.lease is None or self.lease() is None) and self.memory[0] != _LENT


class _Pool:
    def __init__(self) -> None:
        self.slots: dict[int, _Slot] = {}  # By address.
        self.lock = threading.Lock()
        self.lender = Lender(uuid.uuid4().hex)

    def unused_slot(self, capacity: int) -> _Slot | None:
        for slot in filter(attrgetter("is_unused"), list(self.slots.values())):
            if slot.memory[0] == _HOME and slot.capacity == capacity:
                return slot
            if slot.memory[0] == _RETIRED or len(self.slots) == MAX_SLOTS:
                del self.slots[slot.address]
        # A process that has changed its user cannot show its descriptors to another.
        if len(self.slots) == MAX_SLOTS or os.stat("/proc/self/fd").st_uid != os.geteuid():
            return None
        slot = _Slot(capacity, self.lender)
        self.slots[slot.address] = slot
        return slot


_pool = _Pool()
_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork, after_in_child=lambda: _Pool.__init__(_pool))


def this_lender() -> Lender:
    return _pool.lender


def take_slot(nbytes: int) -> np.ndarray | None:
    """Bytes that `lend` can pass on, unless every slot is taken."""
    with _pool.lock:
        # Pages that are never touched cost nothing, so similar sizes may as well share slots.
        slot = _pool.unused_slot(1 << nbytes.bit_length()) if IS_SUPPORTED else None
        if slot is None:
            return None
        lease = _lease(slot.memory, nbytes)
        slot.lease = weakref.ref(lease)
        return lease


def lend(address: int) -> Loan | None:
    """The loan of the slot whose bytes start at `address`, if there is one and it is at home."""
    with _pool.lock:
        slot = _pool.slots.get(address)
        if slot is None or slot.memory[0] != _HOME:
            return None
        slot.memory[0] = _LENT
        return slot.loan


def _mapped(descriptor: int) -> np.ndarray:
    # Python's mmap would hold a descriptor for as long as any image lives.
    path, size = f"/proc/self/fd/{descriptor}", os.fstat(descriptor).st_size
    return torch.from_file(path, shared=True, size=size, dtype=torch.uint8).numpy()


def _lease(memory: np.ndarray, nbytes: int = -1) -> np.ndarray:
    # Through a memoryview: a view of a plain slice would keep `memory` alive, but not the slice.
    return np.frombuffer(memory.data, np.uint8, nbytes, _HEADER_BYTES)


def _borrow(lender: Lender, link: str, name: str) -> np.ndarray:
    if (memory := lender.mapped.get(name)) is None:
        descriptor = reopen(link, name)
        try:
            memory = _mapped(descriptor)
        finally:
            os.close(descriptor)
        if len(lender.mapped) >= MAX_SLOTS:  # The worker has replaced some.
            lender.mapped.clear()
        lender.mapped[name] = memory
    lease = _lease(memory)
    weakref.finalize(lease, _give_back, memory, _forks, weakref.ref(lender), name).atexit = False
    return lease


def _give_back(
    memory: np.ndarray, forks_when_borrowed: int, lender: weakref.ref[Lender], name: str
) -> None:
    if _forks == forks_when_borrowed:
        memory[0] = _HOME
    else:  # The other process may still be looking at these bytes.
        if held := lender():
            held.mapped.pop(name, None)
        memory[0] = _RETIRED
