"""Drives Firefox by WebDriver, since Playwright drives only a build of its own."""

import contextlib
import json
import shutil
import socket
import subprocess
import time
import urllib.request

from tests import offline

PATIENCE = 60
_HOST, _PORT = offline.NOWHERE.split(":")
# Whatever is not on this machine goes to a proxy that refuses it, and no name is looked up.
OFFLINE = {"network.proxy.type": 1, "network.proxy.failover_direct": False}
OFFLINE |= {"network.proxy.allow_bypass": False, "network.dns.disabled": True}
OFFLINE |= {f"network.proxy.{kind}": _HOST for kind in ("http", "ssl")}
OFFLINE |= {f"network.proxy.{kind}_port": int(_PORT) for kind in ("http", "ssl")}


def is_installed():
    return all(map(shutil.which, ("firefox-esr", "geckodriver")))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Tab:
    def __init__(self, address):
        self.address = address

    def command(self, path, body, method="POST"):
        url = f"{self.address}/{path}".rstrip("/")
        request = urllib.request.Request(url, json.dumps(body).encode(), method=method)
        request.add_header("Content-Type", "application/json")
        with urllib.request.urlopen(request, timeout=PATIENCE) as response:
            return json.load(response)["value"]

    def run(self, script):
        return self.command("execute/sync", {"script": script, "args": []})

    def click(self, selector):
        (element,) = self.command("element", {"using": "css selector", "value": selector}).values()
        self.command(f"element/{element}/click", {})

    def wait_for(self, script, wanted):
        deadline = time.monotonic() + PATIENCE
        while (found := self.run(script)) != wanted and time.monotonic() < deadline:
            time.sleep(0.1)
        assert found == wanted


@contextlib.contextmanager
def opened(url, scratch):
    flags = ["--port=0", f"--websocket-port={free_port()}", f"--profile-root={scratch}"]
    options = {"binary": shutil.which("firefox-esr"), "args": ["-headless"], "prefs": OFFLINE}
    with subprocess.Popen(["geckodriver", *flags], stdout=subprocess.PIPE, text=True) as driver:
        try:
            listening = next(line for line in driver.stdout if "Listening on" in line)
            server = Tab(f"http://{listening.split()[-1]}")
            wanted = {"capabilities": {"alwaysMatch": {"moz:firefoxOptions": options}}}
            tab = Tab(f"{server.address}/session/{server.command('session', wanted)['sessionId']}")
            try:
                tab.command("url", {"url": url})
                yield tab
            finally:
                tab.command("", {}, "DELETE")
        finally:
            driver.terminate()
