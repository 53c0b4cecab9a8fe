"""Follows a page of the manual as a reader would, one code block after another."""

import contextlib
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import pages

# Far beyond anything that a working step needs, even a Python build on a busy machine.
PATIENCE = 900
# The same for a condition, such as a verdict or a server's start.
PATIENCE_FOR_CONDITIONS = 180

PORT = re.compile(r"\b(800\d|8080|9090)\b(?!-)")
DIGEST = r"\b[0-9a-f]{12}\b"
# What differs between runs, in the order in which it is recognised.
VARYING = [
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    r"\d{4}-\d\d-\d\dT[\d:.]+Z",
    r"again in \d+ s",
]
# A report's figures, but not its percentages and durations, nor an exact 0, 1 or 1.00.
MEASURED = r"(?<![\w.])(?!(?:0|1|1\.00)(?![\d.]))\d+(?:\.\d+)?(?![\w%.])"


def lines(text):
    return "".join(" ".join(line.split()) + "\n" for line in text.splitlines() if line.strip())


def pattern(shown, digests, measured=False):
    """Matches the output that a page abridges as `shown`. Each digest that is not in `digests` is a named group."""
    seen = set()

    def translate(token):
        if token == "...\n":
            return r"(?:.*\n)*?"
        if token == "...":
            return ".*"
        if token in digests:
            return digests[token]
        if re.fullmatch(DIGEST, token):
            is_new = token not in seen
            seen.add(token)
            return f"(?P<_{token}>{DIGEST})" if is_new else f"(?P=_{token})"
        return next((it for it in VARYING if re.fullmatch(it, token)), r"[\d.]+")

    tokens = [r"^\.\.\.\n", r"\.\.\.", *VARYING, DIGEST, *([MEASURED] if measured else [])]
    pieces = re.split(f"({'|'.join(tokens)})", lines(shown), flags=re.MULTILINE)
    return "".join(translate(piece) if at % 2 else re.escape(piece) for at, piece in enumerate(pieces))


def get(url):
    """The body, or None unless the server answers with success."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
            return response.read().decode()
    except OSError:
        return None


class Terminal:
    """A command that keeps running."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.read_to = command, log, 0
        with log.open("w") as file:
            self.process = subprocess.Popen(shlex.split(command), stdout=file, stderr=file, **options)

    def news(self):
        return self.log.read_text()[self.read_to :]

    def skip_to_end(self):
        self.read_to = self.log.read_text().rfind("\n") + 1

    def close(self):
        self.process.kill()
        self.process.wait()


class Reader(contextlib.ExitStack):
    """Each step takes the next code block, and the `text` block after it as what the step must print."""

    def __init__(self, page, section=None):
        super().__init__()
        self.blocks = pages.blocks(page, section)
        self.terminals, self.ports, self.digests = [], {}, {}
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="modalgate-manual-")))
        self.folder = self.root / "work"
        self.folder.mkdir()
        (self.root / "modalgate").symlink_to(Path(os.environ["MODALGATE"]).resolve(strict=True))
        environment = {key: value for key, value in os.environ.items() if not key.startswith("MODALGATE")}
        environment["PATH"] = os.pathsep.join([str(self.root), str(Path(sys.executable).parent), os.environ["PATH"]])
        environment["MODALGATE_ADMIN"] = self.local("http://127.0.0.1:9090")
        environment["NO_PROXY"] = environment["no_proxy"] = "127.0.0.1"
        self.options = {"cwd": self.folder, "env": environment, "stdin": subprocess.DEVNULL}

    def __exit__(self, kind, *details):
        if kind:
            for terminal in self.terminals:
                print(f"--- the end of `{terminal.command}`:", *terminal.log.read_text().splitlines()[-20:], sep="\n")
        super().__exit__(kind, *details)
        assert kind or not self.blocks, f"the test does not reach this block: {self.blocks[0]}"

    def local(self, text):
        """Replaces the page's ports by free ones."""
        return PORT.sub(lambda port: self.port(port[0]), text)

    def port(self, shown):
        # A socket that is bound and never listens keeps the port from other tests, even while its server is stopped.
        if shown not in self.ports:
            holder = self.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            self.ports[shown] = str(holder.getsockname()[1])
        return self.ports[shown]

    def take(self, *languages):
        block = self.blocks.pop(0)
        assert block.language in languages, f"the test expects a block of {languages}, but the page has {block}"
        return block

    def take_output(self):
        return self.local(self.take("text").text) if self.blocks and self.blocks[0].language == "text" else None

    def matches(self, shown, output, measured=False):
        """A digest on the page stands for the same version wherever it appears."""
        found = re.fullmatch(pattern(shown, self.digests, measured), lines(output))
        if found:
            self.digests |= {name[1:]: digest for name, digest in found.groupdict().items()}
        return found

    def until(self, what, holds):
        deadline = time.monotonic() + PATIENCE_FOR_CONDITIONS
        while not holds():
            self.check_terminals()
            assert time.monotonic() < deadline, f"gave up waiting until {what}"
            time.sleep(0.2)

    def check_terminals(self):
        for terminal in self.terminals:
            assert terminal.process.poll() is None, f"`{terminal.command}` has exited"

    def terminal(self, word):
        return next((it for it in self.terminals if word in it.command.split()), None)

    def write(self, name, text):
        """Returns once a running proxy has applied a new configuration."""
        proxy = self.terminal("serve") if name == "modalgate.toml" else None
        if proxy:
            proxy.skip_to_end()
        (self.root / "draft").write_text(self.local(text))
        (self.root / "draft").replace(self.folder / name)
        if proxy:
            self.until("the configuration is reloaded", lambda: "configuration reloaded" in proxy.news())

    def save(self, name=None):
        """Saves, extends or patches the file that the block's lead names."""
        block = self.take("python", "toml", "diff")
        name, text = name or block.file, block.text
        if block.language == "diff":
            old, new = ("".join(it[1:] for it in text.splitlines(True) if it[0] in signs) for signs in ("- ", "+ "))
            text = (self.folder / name).read_text()
            assert text.count(old) == 1, f"{name} does not have {old!r} once"
            text = text.replace(old, new)
        elif "to the end of" in block.lead:
            text = (self.folder / name).read_text() + text
        self.write(name, text)

    def start(self, commands=None):
        """Runs each line in a terminal of its own, and waits for those that are servers."""
        servers = []
        for command in self.local(commands or self.take("sh").text).splitlines():
            words = command.split()
            if words[1] == "agent.py":
                servers.append(f"http://127.0.0.1:{words[3]}/.well-known/agent-card.json")
            if words[1] == "serve":
                command += self.local(" --listen 127.0.0.1:8080 --admin-listen 127.0.0.1:9090")
                servers.append(self.local("http://127.0.0.1:9090/readyz"))
            print(f"$ {command} &")
            self.terminals.append(Terminal(command, self.root / f"{len(self.terminals)}.log", **self.options))
            self.callback(self.terminals[-1].close)
        self.until(f"these answer: {servers}", lambda: all(map(get, servers)))

    def stop(self, word):
        terminal = self.terminal(word)
        self.terminals.remove(terminal)
        terminal.close()

    def watch(self, word):
        """Waits for a terminal to print the next block, after whatever was watched for before."""
        terminal, shown = self.terminal(word), self.take_output()
        self.until(f"`{terminal.command}` prints:\n{shown}", lambda: self.matches(f"...\n{shown}...", terminal.news()))
        print(terminal.news(), end="")
        terminal.skip_to_end()

    def execute(self, commands, may_fail=False):
        done = subprocess.run(
            ["bash", "-c" if may_fail else "-ec", commands],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=PATIENCE,
            check=False,
            **self.options,
        )
        assert may_fail or done.returncode == 0, f"this failed:\n{commands}\n{done.stdout}"
        return done.stdout

    def run(self):
        commands, shown = self.local(self.take("sh").text), self.take_output()
        output = self.execute(commands, may_fail="error:" in (shown or ""))
        print(f"$ {commands}{output}")
        assert not shown or self.matches(shown, output), f"the page shows:\n{shown}\nbut the output is:\n{output}"
        self.check_terminals()

    def report(self):
        """Repeats a command until it prints what the page shows, whatever the measurements are."""
        commands, shown, output = self.local(self.take("sh").text), self.take_output(), ""

        def is_as_shown():
            nonlocal output
            output = self.execute(commands)
            return self.matches(shown, output, measured=True)

        try:
            self.until(f"the output is:\n{shown}", is_as_shown)
        finally:
            print(f"$ {commands}{output}")
