"""Drives a headless Chromium, which can reach only 127.0.0.1, through its DevTools protocol."""

import contextlib
import json
import os
import signal
import subprocess

from websockets.sync.client import connect

from tests.support.waiting import eventually

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server --disable-background-networking"
    " --disable-component-update --disable-sync"
)


def chromium(folder, width):
    """Returns the command that starts Chromium with its profile in `folder`."""
    command = ["chromium", *_FLAGS.split(), f"--user-data-dir={folder}"]
    if os.geteuid() == 0:  # it refuses to start as root otherwise
        command.append("--no-sandbox")
    return [*command, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--window-size={width},900"]


class Browser:
    """A running Chromium with one open page. Use it as a context manager."""

    def __init__(self, folder, width=1280):
        self._command = chromium(folder, width)
        self._port_file = folder / "DevToolsActivePort"  # Chromium writes its port and the path of its socket there
        self._session = {}
        self._last_call_id = 0

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            command = [*self._command, "--remote-debugging-port=0", "about:blank"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0))
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
            eventually(lambda: self._port_file.exists() and len(self._port_file.read_text().split()) == 2, 60)
            url = "ws://127.0.0.1:{}{}".format(*self._port_file.read_text().split())
            self._socket = stack.enter_context(connect(url, proxy=None, max_size=None))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def open(self, url):
        target = self.call("Target.createTarget", url=url)
        self._session = self.call("Target.attachToTarget", flatten=True, **target)

    def run(self, expression):
        """Evaluates JavaScript in the page, and returns its value."""
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def call(self, method, **parameters):
        """Calls a DevTools method and returns its result, passing over the events that come before it."""
        self._last_call_id += 1
        call = {"id": self._last_call_id, "method": method, "params": parameters}
        self._socket.send(json.dumps(call | self._session))
        messages = (json.loads(self._socket.recv(30)) for _ in range(1000))
        return next(message for message in messages if message.get("id") == self._last_call_id)["result"]

    def set_width(self, width, height=900):
        """Sets the page's size exactly, also below that of Chromium's smallest window."""
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
