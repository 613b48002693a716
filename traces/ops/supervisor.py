"""Keeps a few child processes running, and ends them all together."""

import ctypes
import logging
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.1
LONGEST_RESTART_PAUSE = 30
# A child that ends sooner than this is failing to start, and is restarted ever more slowly.
HEALTHY_SECONDS = 20
PR_SET_PDEATHSIG = 1


@dataclass
class Child:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str] | None = None
    descriptors: Sequence[int] = ()
    # Called with the id of a process that has ended.
    on_exit: Callable[[int], None] = lambda pid: None
    process: subprocess.Popen[bytes] | None = None
    start_at: float = 0
    pause: float = 0

    def keep_running(self) -> None:
        now = time.monotonic()
        if self.process is None and now >= self.start_at:
            self.start_at = now
            self.process = subprocess.Popen(
                self.command, env=self.environment, pass_fds=self.descriptors, preexec_fn=_end_with_parent
            )
            logger.debug("process started", extra={"child": self.name, "pid": self.process.pid})
        elif self.process is not None and self.process.poll() is not None:
            logger.warning(
                "process ended; restarting", extra={"child": self.name, "status": self.process.returncode}
            )
            self.on_exit(self.process.pid)
            is_failing = now - self.start_at < HEALTHY_SECONDS
            self.pause = min(2 * self.pause + POLL_SECONDS, LONGEST_RESTART_PAUSE) if is_failing else 0
            self.process, self.start_at = None, now + self.pause


def supervise(children: Sequence[Child], *, patience: float, on_tick: Callable[[], None]) -> None:
    """Run until SIGTERM or Ctrl-C. The children then have `patience` seconds, or until a second Ctrl-C."""
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: received.append(number))
    try:
        while not received:
            for child in children:
                child.keep_running()
            on_tick()
            time.sleep(POLL_SECONDS)
    finally:
        running = [(child, child.process) for child in children if child.process is not None]
        for _, process in running:
            process.terminate()
        deadline = time.monotonic() + patience
        while any(process.poll() is None for _, process in running):
            if time.monotonic() > deadline or signal.SIGINT in received[1:]:
                break
            time.sleep(POLL_SECONDS / 5)
        for child, process in running:
            process.kill()
            process.wait()
            child.on_exit(process.pid)


def _end_with_parent() -> None:
    """If the supervisor is killed outright, no child stays behind to hold the port."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
