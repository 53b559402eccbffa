"""Runs a whole sidecar on a `Machine`: the tee, the worker, the evaluator, and the supervisor's handling of them.

Only the edges are stand-ins: the clients' sockets, the candidate, the disk, the clocks and the operating system.
"""

import asyncio
import errno
import itertools
import pickle
import time
from types import SimpleNamespace

from msgspec import msgpack

from mirror.admin import __main__ as evaluator_main
from mirror.admin import queries
from mirror.admin.evaluator import Evaluator
from mirror.admin.state import AdminState
from mirror.config.serving import ServingSettings
from mirror.process.channel import Channel
from mirror.process.child import REPORT_INTERVAL, SupervisorConnection
from mirror.process.messages import ChildMessage, Copy, MessageCopy, Ready
from mirror.proxy.tee import Tee
from mirror.reasons import Failure
from mirror.supervisor import children
from mirror.supervisor.accounting import RunManifests
from mirror.wire.address import Address
from mirror.wire.fields import from_pairs
from mirror.worker import recorder, worker
from mirror.worker.settings import WorkerSettings, is_same_run
from tests.support.fakes import FakeTarget, FakeTransport
from tests.support.machine import Machine, Process, Socket
from tests.support.pipeline import SECRET, settings_with
from tests.support.records import response

OK = response({"ok": True})
_TOOK = 0.001  # seconds, for the primary
_REQUEST_FIELDS = from_pairs([("Host", "shop.test")])
_NO_LIMITS = SimpleNamespace(
    tick=lambda: None, close=lambda: None, buffer_size=lambda most, _share: most, is_short_of_memory=False
)
_decode = msgpack.Decoder(ChildMessage).decode


def good(_request):
    return OK


def down(_request):
    return Failure.UNREACHABLE


class SimulatedSidecar:
    """`candidate` is the version that new connections lead to: a function from a request to its reply."""

    def __init__(self, patch, **values):
        self.machine = machine = Machine()
        self.candidate = good
        self.is_disk_full = False
        self.running = {}  # the latest process of each module
        self.errors = []
        self._values = {"candidate__url": "http://candidate.test", "admin__listen": "127.0.0.1:9464"} | values
        self._settings = None
        self._numbers = itertools.count(1)
        patch.setattr(time, "time", machine.time)
        patch.setattr(time, "monotonic", machine.monotonic)
        patch.setattr(asyncio, "to_thread", _call_now)
        patch.setattr(Channel, "from_socket", Socket.open_channel)
        patch.setattr(children, "socket", SimpleNamespace(socketpair=Socket.pair))
        patch.setattr(children, "ChildProcess", lambda module, settings, *_: _Child(self, module, settings))
        patch.setattr(evaluator_main, "ResourceLimiter", lambda **_: _NO_LIMITS)
        patch.setattr(evaluator_main, "Evaluator", lambda *arguments: Evaluator(*arguments, machine))
        patch.setattr(worker, "HttpTransport", lambda target, _settings: _Connections(self, target.timeout))
        patch.setattr(recorder.SegmentWriter, "write", lambda _writer, records: self._write(records))
        patch.setattr(recorder, "trim", lambda *_: [])

    def play(self, script):
        """Starts the sidecar, and awaits `script()` in its supervisor's process."""

        async def main():
            self.state = AdminState()
            self._manifests = RunManifests(None)
            listener = SimpleNamespace(socket=None, address=Address("127.0.0.1", 8080))
            log = SimpleNamespace(info=_ignore, warning=_ignore, error=self._log_error)
            self._children = children.Children(listener, {}, self._manifests, self.state, _ignore, lambda: log, {})
            self.reload()
            self._children.start(asyncio.get_running_loop())
            await asyncio.sleep(0.1)
            await script()

        self.machine.run(main())
        assert not self.errors

    @property
    def worker(self):
        return self.running["mirror.worker"]

    @property
    def judge(self):
        return self.running["mirror.admin"]

    def reload(self, accepted=(), **values):
        """Changes these settings. One that is None gets its default again."""
        self._values = {name: value for name, value in (self._values | values).items() if value is not None}
        settings = settings_with(**self._values)
        if self._settings is None or not is_same_run(self._settings, settings):
            self._manifests.begin_run(f"run{next(self._numbers)}", None)
        self._settings = settings
        run = self._manifests.current.run
        self.state.configure(settings, "", list(accepted), [], run)
        epoch = self.state.evaluator_settings.epoch
        serving = ServingSettings(settings.proxy, settings.primary, {})
        self._children.configure(serving, WorkerSettings(settings, SECRET, run, epoch))

    async def send(self, count, target="/orders/{}", reply=OK, interval=0.01, took=_TOOK):
        """Relays requests that the primary answers with `reply`. Each has a number of its own in its target."""
        for _ in range(count):
            number = next(self._numbers)
            began = (self.machine.time(), self.machine.monotonic())
            await asyncio.sleep(took)
            request = (b"GET", target.format(number).encode(), MessageCopy(_REQUEST_FIELDS))
            copied = MessageCopy(from_pairs(reply.headers), reply.body, len(reply.body))
            copy = Copy(*began, number, took, False, *request, reply.status, copied, "")
            self.running["mirror.proxy"].call_soon(self.tee.offer, copy)
            await asyncio.sleep(interval)

    async def gate(self, canary="", caller="", **parameters):
        """Asks as `/gate` does or, with a `caller`, as Flagger's webhooks do."""
        return await queries.ask_gate(self.state, {"canary": canary, **parameters}, caller)

    async def serve(self, supervisor, settings):
        """Is the serving process, without its clients."""

        def report():
            asyncio.get_running_loop().call_later(REPORT_INTERVAL, report)
            self.tee.report(0)

        def on_command(command):
            if isinstance(command, ServingSettings):
                self.tee.configure(command.proxy)
            else:
                self.tee.on_receipts(command)

        async def on_link(number, end):
            self.tee.attach(number, await Channel.from_socket(end))

        self.tee = Tee(settings.proxy, supervisor)
        report()
        await supervisor.run_until_stopped(on_command, on_link)

    def _write(self, records):
        if self.is_disk_full and records:
            return 0, OSError(errno.ENOSPC, "No space left on device")
        return len(records), None

    def _log_error(self, event, **details):
        if event not in ("child_died", "child_killed"):
            self.errors.append((event, details))


async def _work(supervisor, settings):
    running = worker.Worker(settings, supervisor, _NO_LIMITS)
    await supervisor.run_until_stopped(running.on_command, running.intake.attach)


class _Child(Process):
    """Stands in for a `ChildProcess`."""

    pid = 0

    def __init__(self, sidecar, module, settings):
        super().__init__(sidecar.machine)
        sidecar.running[module] = self
        self._supervisor_end, own_end = Socket.pair()
        self._supervisor_end.give_to(sidecar.machine.main)
        self._channel = Channel(_ignore)
        self._channel.connection_made(self._supervisor_end)
        self._connection = _Connection()
        work = {"mirror.proxy": sidecar.serve, "mirror.worker": _work, "mirror.admin": evaluator_main.evaluate}[module]
        self._task = self.loop.create_task(self._main(work, own_end.give_to(self), settings))

    @property
    def backlog(self):
        return self._channel.backlog

    async def run(self, on_message):
        channel = await self._supervisor_end.open_channel(lambda frame: on_message(_decode(frame)))
        await channel.closed.wait()
        return -9

    def send(self, command):
        self._channel.send(pickle.dumps(command))

    def send_link(self, number, end):
        self.call_soon(self._connection.links.put_nowait, (number, end.give_to(self)))

    async def _main(self, work, end, settings):
        commands = self._connection.commands
        try:
            self._connection.channel = await end.open_channel(
                lambda frame: commands.put_nowait(pickle.loads(msgpack.decode(frame)))
            )
            await work(self._connection, settings)
        except Exception as error:  # noqa: BLE001  nothing else awaits this task
            self.machine.errors.append(error)


class _Connection(SupervisorConnection):
    def __init__(self):
        super().__init__(None)
        self.links = asyncio.Queue()

    async def run_until_stopped(self, on_command, on_link=None):
        self._dispatching = asyncio.create_task(self._dispatch_commands(on_command))
        self.channel.send(Ready())
        while True:
            link = await self.links.get()
            await on_link(*link)


class _Connections(FakeTransport):
    """Stays with the version that it first reached, until it is renewed or the candidate has been down."""

    def __init__(self, sidecar, timeout):
        super().__init__(FakeTarget(self._answer), timeout, sidecar.machine)
        self._sidecar = sidecar
        self._version = down

    def renew_connections(self):
        self._version = down

    def _answer(self, request):
        self._target.requests.clear()
        if down in (self._version, self._sidecar.candidate):
            self._version = self._sidecar.candidate
        return self._version(request)


async def _call_now(function, *arguments):
    return function(*arguments)


def _ignore(*_arguments, **_details):
    pass
