"""Follows a page of the manual as a reader would, on a terminal.

- `sh` and `python` blocks are run. A command marked `# keeps running` is left to run until the reader is closed.
- A `text` block lists lines that the block before it must print.
- A `csv NAME` block is saved under that name, and a `toml` block under the name in a comment on its first line. Any
  other `toml` block is part of a config, which `comove run` must accept.
- A `console` block needs a running pipeline, or a program that is not ours, and its output is only an example.
"""

import contextlib
import io
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

from comove_cli.main import comove
from tests.deploy.programs import ROOT
from tests.kafka.deployment import wait_for

_MONITOR = '[[correlation]]\nname = "any"\nwindow = 3\nthreshold = 0.9\ntransform = "none"\n'


def blocks_of(page):
    """(heading, language, text) of each fenced block."""
    heading = ""
    for match in re.finditer(
        r"^```([\w .]*)\n(.*?)^```$|^#+ ([^\n]*)", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    ):
        heading = match[3] or heading
        if match[2]:
            yield heading, match[1], match[2]


def console_commands(page):
    texts = (text for _, language, text in blocks_of(page) if language == "console")
    return [line[2:] for text in texts for line in text.splitlines() if line.startswith("$ ")]


def _heed_ctrl_c():
    # A shell's background jobs, and so their children, ignore it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Reader:
    def __init__(self, folder, **environment):
        self.folder, self.screen, self._names, self._running = folder, [], {}, []
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self._environment = os.environ | {"PATH": path} | environment

    def follow(self, blocks):
        for _, language, text in blocks:
            if language == "text":
                self.expect(*text.splitlines())
                continue
            self.screen = []
            if language.startswith("csv "):
                (self.folder / language.split()[1]).write_text(text)
            elif language == "toml" and text.startswith("#"):
                (self.folder / text.split()[1]).write_text(text)
            elif language == "toml":
                (self.folder / "part.toml").write_text(f'step = "1s"\n{text}{_MONITOR}')
                (self.folder / "part.csv").write_text("time,a,b\n2024-01-02T10:00:00,1,2\n2024-01-02T10:00:01,2,1\n")
                self.type("comove run part.csv --config part.toml")
            elif language == "python":
                with contextlib.chdir(self.folder), contextlib.redirect_stdout(io.StringIO()) as printed:
                    exec(text, self._names)
                self.screen.append(printed.getvalue())
            elif language != "console":
                assert language == "sh"
                for line in text.splitlines():
                    self.type(line)

    def type(self, line):
        screen, (terminal, device) = self.screen, pty.openpty()
        process = subprocess.Popen(
            f"exec {line}",
            shell=True,
            cwd=ROOT if line.startswith(("make", ".venv")) else self.folder,
            env=self._environment,
            stdout=device,
            stderr=device,
            start_new_session=True,
            preexec_fn=_heed_ctrl_c,
        )
        os.close(device)

        def show():
            with contextlib.suppress(OSError):  # How a terminal says that its last writer has gone.
                while printed := os.read(terminal, 1 << 16):
                    screen.append(printed.decode(errors="replace"))
            os.close(terminal)

        (shown := threading.Thread(target=show, daemon=True)).start()
        if "keeps running" in line:
            self._running.append(process)
            if line.startswith("make broker"):
                self.expect("Kafka is ready")
        else:
            code = process.wait(600)
            shown.join(10)
            assert code == 0, f"{line}\n{''.join(screen)}"

    def expect(self, *lines):
        def printed():
            assert all(process.poll() is None for process in self._running), "".join(self.screen)
            words = " ".join("".join(self.screen).split())
            return all(" ".join(line.split()) in words for line in lines)

        wait_for(printed, 240 if self._running else 0, lambda: f"{lines}\n{''.join(self.screen)[-3000:]}")

    def close(self, keep=0):
        """Ctrl-C, in all but the first `keep` terminals."""
        while len(self._running) > keep:
            process = self._running.pop()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
            process.wait(60)


class _Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


class InProcessReader(Reader):
    """Saves the second that a process takes to start, for each `comove` command that needs no shell."""

    def type(self, line):
        if not line.startswith("comove ") or re.search(r"[|<>$]", line):
            super().type(line)
            return
        terminal, notes = _Terminal(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(terminal), contextlib.redirect_stderr(notes):
            status = comove.main(shlex.split(line, comments=True)[1:], standalone_mode=False)
        self.screen += [terminal.buffer.getvalue().decode(), notes.getvalue()]
        assert not status, f"{line}\n{''.join(self.screen)}"
