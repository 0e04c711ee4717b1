"""Build the wheel, install it in an empty environment outside the checkout, and use it there."""

import json
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def install(folder: Path) -> Path:
    pip = [
        folder / "env/bin/python",
        "-m",
        "pip",
        "--quiet",
        "--disable-pip-version-check",
    ]
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT], check=True
    )
    subprocess.run([*pip, "install", *folder.glob("autobid-*.whl")], check=True)
    return folder / "env/bin/autobid"


def check_commands(autobid: Path, folder: Path) -> None:
    def output(*arguments: str) -> bytes:
        return subprocess.run(
            [autobid, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE
        ).stdout

    assert output("--version").startswith(b"autobid ")
    assert json.loads(output("demo", "--json"))
    bench = json.loads(
        output("bench", "latency", "--campaigns", "200", "--rounds", "1", "--json")
    )
    assert bench["backend"] == "embedded"


def check_dashboard(autobid: Path, folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [autobid, "demo", "--serve", "--port", str(port)], cwd=folder
    ) as demo:
        try:
            page = wait_for_charts(f"http://127.0.0.1:{port}/", demo)
            for asset in re.findall(r'(?:src|href)="(/[^"]+\.(?:js|css))"', page):
                assert fetch(f"http://127.0.0.1:{port}{asset}").read(), asset
        finally:
            demo.terminate()


def wait_for_charts(url: str, demo: subprocess.Popen[bytes]) -> str:
    deadline = time.monotonic() + 180
    last = "no answer"
    while demo.poll() is None and time.monotonic() < deadline:
        try:
            if 'class="chart"' in (last := fetch(url, timeout=30).read().decode()):
                return last
        except OSError as error:
            last = str(error)
        time.sleep(0.5)
    sys.exit(f"The installed dashboard showed no chart: {last[:500]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="autobid-wheel-") as name:
        command = install(Path(name))
        check_commands(command, Path(name))
        check_dashboard(command, Path(name))
    print("The wheel installs, and its demo, benchmark and dashboard work.")
