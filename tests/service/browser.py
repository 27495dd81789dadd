"""Chromium, driven over its own DevTools pipe, which needs no driver, package or port."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
FLAGS = (
    "--headless",
    "--disable-gpu",
    "--no-sandbox",  # Chromium's own cannot start as root or in most containers
    "--disable-background-networking",
    "--no-proxy-server",
    "--disable-smooth-scrolling",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
PATIENCE = 90  # seconds, which only a failing test waits out
KEYS = {"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "ArrowUp": 38, "ArrowDown": 40}

# Controls are found as a person finds them: by the start of their name, among those shown.
HELPERS = """
window.all = (css) => [...document.querySelectorAll(css)].filter((e) => e.checkVisibility());
window.nameOf = (e) => (e.ariaLabel ?? e.labels?.[0]?.textContent ?? e.textContent).trim();
window.controls = () => all("button, input, select, summary");
window.named = (name) => controls().find((e) => nameOf(e).startsWith(name));
window.until = async (check, deadline) => {
  while (!check()) {
    if (performance.now() > deadline) throw Error(`${check}\\n${document.body.innerText}`);
    await new Promise((lookAgain) => setTimeout(lookAgain, 30));
  }
};
"""


@contextmanager
def browsing(folder):
    # Chromium reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", CHROMIUM, *FLAGS]
    command += ["--remote-debugging-pipe", f"--user-data-dir={folder / 'profile'}", "about:blank"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (folder / "chromium.log").open("w") as log:
        process = subprocess.Popen(command, stderr=log, **pipes)
    try:
        yield Tab(process, folder / "downloads")
    finally:
        process.terminate()
        process.communicate()


class Tab:
    def __init__(self, process, downloads):
        self.events, self.downloads = [], downloads
        self._process, self._unread, self._count, self._session = process, b"", 0, {}
        self.send(
            "Browser.setDownloadBehavior",
            behavior="allow",
            downloadPath=str(downloads),
            eventsEnabled=True,
        )
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)
        self.on_every_page(HELPERS)

    def send(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._read()).get("id") != self._count:
            self.events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def event(self, method, **wanted):
        """Wait for an event with these parameters, and take it."""
        while True:
            for one in self.events:
                if one["method"] == method and wanted.items() <= one["params"].items():
                    self.events.remove(one)
                    return one["params"]
            self.events.append(self._read())

    def on_every_page(self, source):
        self.send("Page.addScriptToEvaluateOnNewDocument", source=source)

    def open(self, url):
        self.events.clear()
        self.send("Page.navigate", url=url)
        self.event("Page.loadEventFired")

    def resize(self, width, height, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale}
        self.send("Emulation.setDeviceMetricsOverride", mobile=width < 600, **size)

    def run(self, script):
        reply = self.send(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply["exceptionDetails"]
        return reply["result"].get("value")

    def until(self, condition):
        self.run(f"until(() => {condition}, performance.now() + {PATIENCE * 900})")

    def texts(self, selector):
        return self.run(f"all({json.dumps(selector)}).map((e) => e.innerText)")

    def click(self, name):
        control = f"named({json.dumps(name)})"
        self.until(control)
        self.run(f"{control}.scrollIntoView({{block: 'center'}})")
        box = self.run(f"{control}.getBoundingClientRect().toJSON()")
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def press(self, *keys):
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": KEYS.get(key, 0)}
            text = "\r" if key == "Enter" else "" if key in KEYS else key
            self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.send("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, text, into=None):
        """Replace the text of a field, by default the focused one."""
        if into is not None:
            self.until(f"named({json.dumps(into)})")
            self.run(f"named({json.dumps(into)}).focus()")
        self.run("document.activeElement.select()")
        self.send("Input.insertText", text=text) if text else self.press("Backspace")

    @property
    def focus(self):
        return self.run("nameOf(document.activeElement)")

    def download(self):
        name = self.event("Browser.downloadWillBegin")["suggestedFilename"]
        self.event("Browser.downloadProgress", state="completed")
        return self.downloads / name

    def complaints(self):
        """Uncaught errors, and whatever the content security policy refused."""
        self.run("0")
        return [
            one["params"]
            for one in self.events
            if one["method"] == "Runtime.exceptionThrown"
            or (
                one["method"] == "Log.entryAdded" and one["params"]["entry"]["source"] == "security"
            )
        ]

    def _read(self):
        pipe = self._process.stdout
        while b"\0" not in self._unread:
            assert select.select([pipe], [], [], PATIENCE)[0], "Chromium does not answer."
            more = os.read(pipe.fileno(), 1 << 20)
            assert more, "Chromium has gone."
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
