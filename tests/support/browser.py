"""Headless Chromium, which can reach only 127.0.0.1, driven through its DevTools protocol."""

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
    command = ["chromium", *_FLAGS.split(), *["--no-sandbox"] * (os.geteuid() == 0), f"--user-data-dir={folder}"]
    return [*command, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--window-size={width},900"]


class Browser:
    def __init__(self, folder, width=1280):
        self._command, self._address = chromium(folder, width), folder / "DevToolsActivePort"
        self._session, self._number = {}, 0

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            command = [*self._command, "--remote-debugging-port=0", "about:blank"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0))
            stack.callback(os.killpg, process.pid, signal.SIGKILL)
            eventually(lambda: self._address.exists() and len(self._address.read_text().split()) == 2, 60)
            url = "ws://127.0.0.1:{}{}".format(*self._address.read_text().split())
            self._socket = stack.enter_context(connect(url, proxy=None, max_size=None))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def open(self, url):
        target = self.call("Target.createTarget", url=url)
        self._session = self.call("Target.attachToTarget", flatten=True, **target)

    def run(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def call(self, method, **parameters):
        self._number += 1
        self._socket.send(json.dumps({"id": self._number, "method": method, "params": parameters} | self._session))
        messages = (json.loads(self._socket.recv(30)) for _ in range(1000))
        return next(each for each in messages if each.get("id") == self._number)["result"]
