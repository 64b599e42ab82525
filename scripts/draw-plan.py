#!/usr/bin/env python3
"""Makes docs/plan.svg from what `nodegate plan` really prints against the simulator."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.sax.saxutils import escape

ROOT = Path(__file__).resolve().parent.parent

# The picture is the plan for an edit from the first of these to the second.
BEFORE = """
owner: platform
clusters: [prod]
discovery: {nodes: managed}
rules:
  debug:
    {node_group: default, type: ingress, protocol: tcp, ports: [8080],
     cidr_blocks: [10.2.0.0/16], description: debugging}
"""
AFTER = """
owner: platform
clusters: [prod]
discovery: {nodes: managed}
rules:
  orders:
    {security_group: orders-db, type: ingress, protocol: tcp, ports: [5432],
     source_node_group: db, description: PostgreSQL}
  ssh:
    {node_group: [db, default], type: ingress, protocol: tcp, ports: [22],
     cidr_blocks: [10.60.192.0/28], description: SSH from the VPN}
"""

BACKGROUND, FOREGROUND = "#161b22", "#e6edf3"
# By SGR code.
STYLES = {
    "1": 'font-weight="bold"',
    "2": 'fill="#9198a1"',
    "31": 'fill="#ff7b72"',
    "32": 'fill="#56d364"',
    "33": 'fill="#e3b341"',
    "35": 'fill="#d2a8ff"',
}
FONTS = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace"
FONT_SIZE, CELL_WIDTH, LINE_HEIGHT, MARGIN = 14, 8.45, 20, 20
SGR = re.compile(r"\x1b\[(\d+)m")


@contextmanager
def simulator() -> Iterator[dict[str, str]]:
    """Gives an environment with nothing in it but the simulator and the binary."""
    command = ["cargo", "run", "--quiet", "--example", "demo", "--", "--serve"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as demo:
        try:
            env = {}
            for line in demo.stdout or []:
                if line.startswith("export "):
                    name, _, value = shlex.split(line)[1].partition("=")
                    env[name] = value.replace("$PATH", os.defpath)
                if "PATH" in env:
                    break
            if "AWS_ENDPOINT_URL" not in env:
                raise SystemExit("error: the simulator did not start")
            yield env
        finally:
            demo.terminate()


def nodegate(env: dict[str, str], config: str, command: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nodegate.yaml").write_text(config, encoding="utf-8")
        return subprocess.run(
            ["nodegate", command],
            cwd=folder,
            env=env | {"CLICOLOR_FORCE": "1", "RUST_LOG": "error"},
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=True,
        ).stdout


def spans(line: str) -> Iterator[str]:
    """Each run of words is placed by its column, so that any font keeps the alignment."""
    column = 0
    styles: list[str] = []
    for index, part in enumerate(SGR.split(line)):
        if index % 2:
            styles = [] if part == "0" else [*styles, STYLES[part]]
            continue
        for words in re.finditer(r"\S+(?: \S+)*", part):
            x = MARGIN + (column + words.start()) * CELL_WIDTH
            attributes = " ".join([f'x="{x:.1f}"', *styles])
            yield f"<tspan {attributes}>{escape(words[0])}</tspan>"
        column += len(part)


def svg(text: str) -> str:
    lines = text.splitlines()
    columns = max(len(SGR.sub("", line)) for line in lines)
    width = round(columns * CELL_WIDTH) + 2 * MARGIN
    height = len(lines) * LINE_HEIGHT + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"',
        f' viewBox="0 0 {width} {height}" font-size="{FONT_SIZE}" fill="{FOREGROUND}"',
        f' font-family="{FONTS}">',
        "<title>The output of nodegate plan</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
    ]
    for number, line in enumerate(lines):
        if line:
            y = MARGIN + FONT_SIZE + number * LINE_HEIGHT
            parts.append(f'<text y="{y}">{"".join(spans(line))}</text>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    with simulator() as env:
        nodegate(env, BEFORE, "--once")
        plan = nodegate(env, AFTER, "plan")
    picture = svg(f"\x1b[2m$\x1b[0m nodegate plan\n{plan}")
    (ROOT / "docs/plan.svg").write_text(picture, encoding="utf-8")


if __name__ == "__main__":
    main()
