"""Headless Chromium, driven over a pipe with the DevTools protocol. It reaches no network."""

import base64
import json
import mimetypes
import os
import select
import shutil
import tempfile
from urllib.parse import urlsplit

import pytest

from .process import PATIENCE_S, Process

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--no-proxy-server"),
    *("--host-resolver-rules=MAP * ^NOTFOUND", "--remote-debugging-pipe"),
)
WIDTH, HEIGHT = 1200, 700
CTRL, SHIFT = 2, 8  # Modifiers.
ORIGIN = "http://localhost"  # Never contacted: its requests are answered over the pipe.


class Browser:
    """One page. `requests` are the addresses that it asked for, and `problems` what went wrong."""

    def __init__(self, width=WIDTH, height=HEIGHT):
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        if not program:
            pytest.skip("needs Chromium")
        self._profile = tempfile.mkdtemp(prefix="rearview-browser-")
        flags = (*FLAGS, f"--user-data-dir={self._profile}")
        flags += ("--no-sandbox",) if os.geteuid() == 0 else ()
        # Chromium takes commands on descriptor 3 and answers on 4.
        self._process = Process(
            ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *flags),
            stdout=(pipe := os.pipe())[1],
            env=os.environ | {"TMPDIR": self._profile, "HOME": self._profile},
        )
        os.close(pipe[1])
        self._answers, self._received, self._sent, self._page = pipe[0], b"", 0, {}
        self.requests, self.problems, self._is_loaded = [], [], False
        self._site = None
        target = self._call("Target.createTarget", url="about:blank")
        self._page = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network", "Log":
            self._call(f"{domain}.enable")
        self.resize(width, height)

    def resize(self, width, height, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)

    def prefer(self, scheme):
        """`scheme` is "light" or "dark"."""
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self._call("Emulation.setEmulatedMedia", features=features)

    def close(self):
        self._process.close()
        os.close(self._answers)
        shutil.rmtree(self._profile, ignore_errors=True)

    def open(self, path, scripts=True, fragment=""):
        self._call("Emulation.setScriptExecutionDisabled", value=not scripts)
        if fragment:  # Or else it may only move within the page that is open.
            self._navigate("about:blank")
        self._navigate(path.as_uri() + fragment)

    def open_site(self, folder, page, first_script):
        """Serves the folder's files, and refuses every other request."""
        self._site = folder
        self._call("Fetch.enable", is_for_page=False)
        self._call("Page.addScriptToEvaluateOnNewDocument", source=first_script)
        self._navigate(f"{ORIGIN}/{page}")

    def evaluate(self, expression):
        answer = self._call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer["exceptionDetails"]
        return answer["result"].get("value")

    def choose_file(self, expression, path):
        """Gives the file to the <input> that the expression makes."""
        element = self._call("Runtime.evaluate", expression=expression)["result"]
        self._call("DOM.setFileInputFiles", objectId=element["objectId"], files=[str(path)])

    def point(self, x, y):
        self._call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def click(self, x, y):
        for step in "mousePressed", "mouseReleased":
            self._call("Input.dispatchMouseEvent", type=step, x=x, y=y, button="left", clickCount=1)

    def drag(self, start, end, modifiers=0):
        held = {"button": "left", "clickCount": 1, "modifiers": modifiers}
        for step, (x, y) in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
            buttons = int(step != "mouseReleased")
            self._call("Input.dispatchMouseEvent", type=step, x=x, y=y, buttons=buttons, **held)

    def scroll(self, x, y, across=0, down=0, modifiers=0):
        by = {"deltaX": across, "deltaY": down, "modifiers": modifiers}
        self._call("Input.dispatchMouseEvent", type="mouseWheel", x=x, y=y, **by)

    def press(self, key):
        known = {"Tab": {"windowsVirtualKeyCode": 9}, "Enter": {"text": "\r"}}
        self._call("Input.dispatchKeyEvent", type="keyDown", key=key, **known.get(key, {}))

    def type(self, text):
        self._call("Input.insertText", text=text)

    def spoken(self):
        """The role and name of all that a screen reader is given."""
        nodes = self._call("Accessibility.getFullAXTree")["nodes"]
        return [(n["role"]["value"], n["name"]["value"]) for n in nodes if "name" in n]

    def screenshot(self):
        return base64.b64decode(self._call("Page.captureScreenshot")["data"])

    def _navigate(self, url):
        self.requests, self.problems, self._is_loaded = [], [], False
        self._call("Page.navigate", url=url)
        while not self._is_loaded:
            self._receive()

    def _serve(self, paused):
        url, which = paused["request"]["url"], {"requestId": paused["requestId"]}
        path = self._site / urlsplit(url).path.lstrip("/")
        if not url.startswith(f"{ORIGIN}/") or not path.is_file():
            self._send("Fetch.failRequest", False, errorReason="BlockedByClient", **which)
            return
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        headers = [{"name": "Content-Type", "value": kind}]
        body = base64.b64encode(path.read_bytes()).decode()
        answer = {"responseCode": 200, "responseHeaders": headers, "body": body}
        self._send("Fetch.fulfillRequest", False, **answer, **which)

    def _send(self, method, is_for_page, **parameters):
        self._sent += 1
        command = {"id": self._sent, "method": method, "params": parameters}
        command |= self._page if is_for_page else {}
        self._process.send(json.dumps(command).encode() + b"\0")
        return self._sent

    def _call(self, method, is_for_page=True, **parameters):
        sent = self._send(method, is_for_page, **parameters)
        while (message := self._receive()).get("id") != sent:
            pass
        assert "error" not in message, message["error"]
        return message["result"]

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._answers], [], [], PATIENCE_S)[0], "Chromium hangs"
            more = os.read(self._answers, 1 << 20)
            assert more, f"Chromium ended: {self._process.stderr}"
            self._received += more
        text, _, self._received = self._received.partition(b"\0")
        message = json.loads(text)
        method = message.get("method")
        self._is_loaded |= method == "Page.loadEventFired"
        if method == "Fetch.requestPaused":
            self._serve(message["params"])
        if method == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        if method in ("Runtime.exceptionThrown", "Runtime.consoleAPICalled"):
            self.problems.append(message["params"])
        if method == "Log.entryAdded" and message["params"]["entry"]["source"] == "security":
            self.problems.append(message["params"])
        return message
