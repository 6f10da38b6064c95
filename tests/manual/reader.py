"""Follows a page of the manual as a reader would, on a terminal.

A `text` block lists lines that the block before it must print. A `toml` block is saved under the name in its first
line. A command marked `# keeps running` is left to run until the reader is closed.
"""

import contextlib
import io
import os
import pty
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

from tests.deploy.programs import ROOT
from tests.kafka.deployment import wait_for


def blocks_of(page):
    """(heading, language, text) of each fenced block."""
    heading = ""
    for match in re.finditer(
        r"^```(\w*)\n(.*?)^```$|^#+ ([^\n]*)", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    ):
        heading = match[3] or heading
        if match[2]:
            yield heading, match[1], match[2]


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
            if language == "toml":
                (self.folder / text.split()[1]).write_text(text)
            elif language == "python":
                with contextlib.chdir(self.folder), contextlib.redirect_stdout(io.StringIO()) as printed:
                    exec(text, self._names)
                self.screen.append(printed.getvalue())
            else:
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
