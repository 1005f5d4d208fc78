"""Someone at a terminal: runs `scrubjay` as a script would, or in a pseudo-terminal whose screen can be read."""

import json
import signal
import subprocess
import sys
from contextlib import suppress

import pexpect
import pyte

from tests.support.fork_server import run_to_end
from tests.support.server import environment
from tests.support.waiting import wait_for

COMMAND = [sys.executable, "-P", "-m", "scrubjay"]
IDLE = "Write a message"


def call(tool, /, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}"


class User:
    def __init__(self, root, **env):
        self.home, self.folder = root / "home", root / "project"
        self.home.mkdir()
        self.folder.mkdir()
        self.env = environment(self.home, TERM="xterm-256color", LANG="C.UTF-8", **env)
        self._terminals, self._processes = [], []

    def spawn(self, *args, cwd=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([*COMMAND, *args], env=self.env, cwd=cwd or self.folder, **pipes | options)
        self._processes.append(process)
        return process

    def run(self, *args, stdin="", status=0, cwd=None):
        given = stdin if isinstance(stdin, bytes) else stdin.encode()
        done = run_to_end(["-m", "scrubjay", *args], self.env, input=given, cwd=cwd or self.folder)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status and "Traceback" not in done.stderr, done
        return done

    def ask(self, text, *args, **options):
        """The JSON result of one turn."""
        return json.loads(self.run("-p", text, "--output-format", "json", *args, **options).stdout)

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def chat(self, *args, columns=80, rows=40):
        self._terminals.append(Terminal([*COMMAND, *args], self.env, self.folder, columns, rows))
        return self._terminals[-1]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for terminal in self._terminals:
            terminal.kill()
        for process in self._processes:
            with process:
                process.kill()


class _Screen(pyte.Screen):
    """Keeps the lines that scroll off, and answers requests for the cursor's position as a terminal does."""

    def __init__(self, columns, rows, reply):
        super().__init__(columns, rows)
        self.scrolled, self.write_process_input = [], reply

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrolled.append("".join(self.buffer[0][x].data for x in range(self.columns)))
        super().index()


class Terminal:
    def __init__(self, command, env, folder, columns, rows):
        self.process = pexpect.spawn(command[0], command[1:], env=env, cwd=folder, dimensions=(rows, columns))
        self.process.delaybeforesend = None
        self.screen = _Screen(columns, rows, self.process.send)
        self._stream, self.raw = pyte.ByteStream(self.screen), b""

    @property
    def text(self):
        """The scrollback and the screen."""
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            for _ in range(20):
                data = self.process.read_nonblocking(65536, timeout=0.01)
                self.raw += data
                self._stream.feed(data)
        return "\n".join(line.rstrip() for line in [*self.screen.scrolled, *self.screen.display]).rstrip()

    def wait(self, *phrases):
        """Until the phrases are there, in this order."""

        def shown():
            rest = text = self.text
            for phrase in phrases:
                _, found, rest = rest.partition(phrase)
                if not found:
                    return None
            return text

        try:
            return wait_for(shown)
        except AssertionError:
            raise AssertionError(f"Expected {phrases} on this screen:\n{self.text}") from None

    def press(self, keys):
        self.process.send(keys)

    def say(self, text, *expected):
        """Pastes a message at the prompt and sends it. Waits for `expected`, if any, and then for the prompt."""
        self.wait(IDLE)
        self.press(f"\x1b[200~{text}\x1b[201~\r")
        return self.wait(*expected, IDLE) if expected else None

    def exit_status(self):
        wait_for(lambda: self.text is not None and not self.process.isalive())
        return self.process.exitstatus

    def kill(self):
        if self.process.isalive():
            self.process.kill(signal.SIGKILL)
            self.process.wait()
        self.process.ptyproc.delayafterclose = 0
        self.process.close()
