"""Several ranks, joined by MPI. Imported only under a launcher.

Every call begins with a handshake: an exchange of headers of one size, whatever the call. So does a
rank's exit. Ranks that disagree therefore find out, where MPI alone would hang or mix up messages.
"""

from __future__ import annotations

import atexit
import contextlib
import enum
import hashlib
import os
import pickle
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import TracebackType
from typing import TYPE_CHECKING, Any, Final, Self, TypeVar, final

from mpi4py import MPI

from dfpy._backends import CPU
from dfpy._backends.cpu.runtime.limits import usable_cores
from dfpy._core.device import DLPACK_CUDA, Array, Backend
from dfpy._errors import DeviceError, DistributedError
from dfpy.distributed._group import Group, Packer, Terms
from dfpy.distributed._heartbeat import Heartbeat
from dfpy.distributed._shared_memory import share_memory
from dfpy.distributed._signatures import EXIT, Signature, disagreement
from dfpy.distributed._waiting import wait

if TYPE_CHECKING:
    from dfpy._backends.cuda.nccl import Nccl

T = TypeVar("T")

# It bounds MPI's own buffers, and keeps counts within 32 bits.
MESSAGE_BYTES = 1 << 25
_DIGEST_BYTES: Final = 16
_NOTE_BYTES: Final = 112
_HEADER_BYTES: Final = _DIGEST_BYTES + _NOTE_BYTES
_FORWARDING_SECONDS: Final = 0.2  # for the launcher to pass on a rank's last output


class _Phase(enum.Enum):
    IDLE = enum.auto()
    CHECKING = enum.auto()  # the others will next come to a handshake
    TRANSFERRING = enum.auto()


@final
class MpiGroup(Group):
    def __init__(self, timeout: float) -> None:
        self._process, self._earlier_hook = os.getpid(), sys.excepthook
        sys.excepthook = self._fail
        self._ranks = MPI.COMM_WORLD.Dup()  # apart from the program's own messages
        self.rank, self.size = self._ranks.rank, self._ranks.size
        machine = self._ranks.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank = machine.rank
        cores = machine.allgather(usable_cores())
        CPU.share_cores(cores[: machine.rank] + cores[machine.rank + 1 :])
        self._machine: int = machine.bcast(self.rank)  # named by its first rank
        self._shared = share_memory(self._ranks) if machine.size == self.size else None
        machine.Free()
        self._phase, self._operation = _Phase.IDLE, ""
        # MPI may still write to these after an interrupt, so they live as long as the process.
        self._header, self._headers = bytearray(_HEADER_BYTES), bytearray(self.size * _HEADER_BYTES)
        self._links: dict[Backend, Nccl] = {}
        self._has_left = False
        self._heartbeat = Heartbeat(timeout, self._abort)
        atexit.register(self._leave)
        # A program may end MPI itself, which first deletes this attribute.
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: self._leave()), True)

    @contextlib.contextmanager
    def meeting(self, operation: str) -> Iterator[Self]:
        if self._phase is not _Phase.IDLE:
            raise DistributedError(
                f"{operation}: this rank never finished {self._operation}, so it is out of "
                "step with the others. Let the job end, and make these calls from one thread."
            )
        self._phase, self._operation = _Phase.CHECKING, operation
        try:
            yield self
        except Exception as error:
            if self._phase is _Phase.CHECKING:
                self._exchange(Signature(operation, (), f"{type(error).__name__}: {error}"))
                self._phase = _Phase.IDLE
            raise
        self._phase = _Phase.IDLE

    def agree(self, terms: Terms, note: T | None = None) -> list[T]:
        signature = Signature(self._operation, tuple(sorted(terms.items())))
        notes, signatures = self._exchange(signature, note)
        if signatures:
            self._phase = _Phase.IDLE
            raise DistributedError(f"{self._operation}: {disagreement(signatures)}")
        return [each for each in notes if each is not None]

    @contextlib.contextmanager
    def transferring(self) -> Iterator[None]:
        before, self._phase = self._phase, _Phase.TRANSFERRING
        yield
        self._phase = before

    def connect(self, devices: Iterable[Backend]) -> None:
        gpus: set[Any] = {each for each in devices if each.dlpack_device()[0] == DLPACK_CUDA}
        if not gpus:
            return
        if len(used := gpus | self._links.keys()) > 1:
            raise DeviceError(
                f"{self._operation}: this rank has tensors on {', '.join(sorted(map(str, used)))}, "
                "and may use one GPU. Keep them on distributed.device()."
            )
        (gpu,) = gpus
        # With a bad index pending, this rank would send nonsense and then skip its update.
        gpu.synchronize()
        if self._links:
            self.agree({})
            return
        from dfpy._backends.cuda.nccl import Nccl

        link = Nccl(self._operation, gpu)
        places = self.agree({}, (self._machine, link.bus))
        for rank, place in enumerate(places):
            if (first := places.index(place)) != rank:
                raise DeviceError(
                    f"{self._operation}: ranks {first} and {rank} use the same GPU. Move the model "
                    "to distributed.device(), and start at most one rank for each GPU."
                )
        (ticket,) = self.agree({}, None if self.rank else link.new_ticket())
        with self.transferring():
            link.connect(ticket, self.rank, self.size)
            self._links[gpu] = link

    def sum(self, device: Backend, pack: Packer, result: Array) -> None:
        if self._shared and device is CPU and self._shared.pays(result):
            self._shared.sum(pack, result)
        else:
            super().sum(device, pack, result)

    def _sum_in_place(self, device: Backend, array: Array) -> None:
        for piece in _pieces(device, array):
            if link := self._links.get(device):
                link.sum(piece)
            else:
                self._ranks.Allreduce(MPI.IN_PLACE, piece)

    def broadcast(self, device: Backend, array: Array) -> None:
        for piece in _pieces(device, array):
            if link := self._links.get(device):
                link.broadcast(piece)
            else:
                self._ranks.Bcast(piece.view("u1"))

    def _exchange(
        self, signature: Signature, note: object = None
    ) -> tuple[list[Any], list[Signature]]:
        """All ranks' notes if their signatures are the same, and otherwise their signatures."""
        digest, packed = _digest(signature), pickle.dumps(note)
        header = digest + (packed if len(packed) <= _NOTE_BYTES else b"").ljust(_NOTE_BYTES, b"\0")
        before, self._phase = self._phase, _Phase.TRANSFERRING
        self._header[:] = header
        wait(self._ranks.Iallgather(self._header, self._headers))
        if self._shared:
            self._shared.is_being_read = False
        headers, notes, signatures = self._headers, [], []
        starts = range(0, len(headers), _HEADER_BYTES)
        if not all(headers.startswith(digest, at) for at in starts):
            signatures = self._ranks.allgather(signature)
        elif not all(headers[_DIGEST_BYTES::_HEADER_BYTES]):  # a note did not fit
            notes = self._ranks.allgather(note)
        else:
            notes = [
                pickle.loads(headers[at + _DIGEST_BYTES : at + _HEADER_BYTES]) for at in starts
            ]
        self._phase = before
        return notes, signatures

    def _fail(
        self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        try:
            self._earlier_hook(kind, error, traceback)
        finally:
            status = 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
            self._abort(f"failed with {kind.__name__}, so the job ends.", status)

    def _leave(self) -> None:
        """Answer every call that the others still make with the news that this rank has gone."""
        if self._has_left or not self._is_joined():
            return
        self._has_left = True
        try:
            _flush()
            while self._phase is _Phase.IDLE and self._exchange(EXIT)[1]:
                pass
        finally:
            if self._phase is not _Phase.IDLE:
                self._abort("was interrupted while the ranks were communicating, so the job ends.")
        self._heartbeat.stop()
        if self._shared:
            self._shared.free()

    def _abort(self, what: str, status: int = 1) -> None:
        if not self._is_joined():
            return
        try:
            print(f"dfpy: rank {self.rank} {what}", file=sys.stderr)
            _flush()
            time.sleep(_FORWARDING_SECONDS)
        finally:
            MPI.COMM_WORLD.Abort(status)

    def _is_joined(self) -> bool:
        """A forked child has the hooks too, and a program may end MPI itself."""
        return os.getpid() == self._process and not MPI.Is_finalized()


@lru_cache(32)
def _digest(signature: Signature) -> bytes:
    return hashlib.sha256(repr(signature).encode()).digest()[:_DIGEST_BYTES]


def _pieces(device: Backend, array: Array) -> Iterator[Array]:
    flat, step = device.reshape(array, (array.size,)), MESSAGE_BYTES // array.itemsize
    for start in range(0, array.size, step):
        yield device.index(flat, (slice(start, start + step),))


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # it is absent or closed
            stream.flush()
