"""Runs a page's `sh` blocks in one shell, and compares the output with the `text` block after each.

A `text` block must show all of the standard output, except that `…` stands for any part of it.
Commands without a `text` block must print nothing. Usage: run_tutorial.py PAGE
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

SEPARATOR = "=== end of a block ==="
TIMEOUT_SECONDS = 300


def steps_of(page: str) -> list[tuple[str, str]]:
    """Each block of commands, with the output that the page shows for it."""
    steps: list[tuple[str, str]] = []
    for language, text in re.findall(
        r"```(\w*)\n(.*?)```$", page, re.MULTILINE | re.DOTALL
    ):
        if language == "sh":
            steps.append((text, ""))
        elif language == "text" and not steps[-1][1]:
            steps[-1] = (steps[-1][0], text)
        else:
            sys.exit(f"this block would not be checked:\n{text}")
    return steps


def run(script: str) -> tuple[int, str]:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        shell = subprocess.Popen(command, stdout=output, start_new_session=True)
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(TIMEOUT_SECONDS)
        # The shell leads its own process group, so this also ends a daemon that it started.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        code = shell.wait()
        output.seek(0)
        return code, output.read()


def shows(output: str, expected: str) -> bool:
    parts = (re.escape(part.strip()) for part in expected.split("…"))
    return re.fullmatch(".*".join(parts), output.strip(), re.DOTALL) is not None


def main() -> None:
    steps = steps_of(Path(sys.argv[1]).read_text(encoding="utf-8"))
    code, output = run(
        "".join(f"{commands}echo '{SEPARATOR}'\n" for commands, _ in steps)
    )
    if code != 0 or not steps:
        sys.exit(f"the commands ended with code {code}, after printing:\n{output}")
    for (commands, expected), printed in zip(steps, output.split(SEPARATOR)):
        if not shows(printed, expected):
            sys.exit(f"{commands}\nshould print:\n{expected}\nbut printed:\n{printed}")
    print(f"{len(steps)} blocks of commands printed what the page shows")


if __name__ == "__main__":
    main()
