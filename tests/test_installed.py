"""The tutorial, from the built wheel and outside the checkout, with every socket call of its search traced."""

import ipaddress
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gaitbench import api
from gaitbench.environment import TELEMETRY_VARIABLES
from tests.support import COMMAND, ROOT, find_free_port, write_space

SMALLER_ARGUMENTS = {
    "--people 10 --days 3 --walks 2": "--people 3 --days 3 --walks 1 --duration 4s",
    "--models gaitnet,tcn,cnn2d --budget 2m": "--models cnn2d --trials 2 --space space.yaml",
}


def list_tutorial_commands():
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    for original, replacement in SMALLER_ARGUMENTS.items():
        assert original in script
        script = script.replace(original, replacement)
    return script.splitlines()


def install_wheel(tmp_path):
    """Return an environment in which the command `gaitbench` runs the wheel's code."""
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", ROOT], check=True)
    shutil.unpack_archive(next(Path("dist").glob("*.whl")), "site", "zip")
    assert Path("site/gaitbench/benchmarks/paper-tcn.yaml").exists()
    assert Path("site/gaitbench/benchmarks/results/winners.json").exists()
    assert Path("site/gaitbench/reporting/report.html").exists()
    Path("home").mkdir()
    environment = {name: value for name, value in os.environ.items() if name not in TELEMETRY_VARIABLES}
    environment = {name: value for name, value in environment.items() if name not in ("CI", "PYTEST_CURRENT_TEST")}
    environment |= {"PYTHONPATH": str(tmp_path / "site"), "HOME": str(tmp_path / "home")}
    module = subprocess.check_output([sys.executable, "-c", "import gaitbench; print(gaitbench)"], env=environment)
    assert str(tmp_path / "site") in module.decode()
    Path("bin").mkdir()
    Path("bin/gaitbench").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    Path("bin/gaitbench").chmod(0o755)
    return environment | {"PATH": f"{tmp_path / 'bin'}:{environment['PATH']}"}


def assert_ui_prints_a_link(command, environment):
    arguments = [*shlex.split(command), f"--port={find_free_port()}"]
    with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("viewStateShareKey" in line for line in server.stderr)
        finally:
            server.terminate()


def assert_search_stays_on_loopback(command, environment):
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,getsockname,sendto,sendmsg,sendmmsg", "-o", "calls"]
    search = shlex.split(command)
    listening = set()
    with psutil.Popen([*trace, *search], env=environment, stdout=subprocess.PIPE, text=True) as process:
        for _ in range(400):  # strace ends only when every descendant has.
            try:
                process.wait(1)
                break
            except psutil.TimeoutExpired:
                pids = {child.pid for child in process.children(recursive=True)}
                listening |= {c.laddr.ip for c in psutil.net_connections() if c.pid in pids and c.status == "LISTEN"}
        else:
            process.kill()
        assert process.returncode == 0 and "gaitbench ui" in process.stdout.read()

    socket_names, calls = [], []
    for line in Path("calls").read_text().splitlines():
        (socket_names if "getsockname" in line else calls).append(line)
    contacted = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', "\n".join(calls)))
    assert listening and contacted
    for address in map(ipaddress.ip_address, listening | contacted):
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, address
    assert not any("htons(53)" in line for line in calls)
    called_ports, own_ports = (
        set(re.findall(r"_port=htons\((\d+)\)", "\n".join(lines))) for lines in (calls, socket_names)
    )
    assert called_ports and called_ports <= own_ports  # Another user's process may listen on any other.
    assert not list(Path("home").glob("*ray*"))


def test_tutorial_runs_from_the_wheel_and_its_search_contacts_nothing(tmp_path):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    environment, outputs = install_wheel(tmp_path), []
    write_space(".")
    for command in list_tutorial_commands():
        if command.startswith("gaitbench search"):
            assert_search_stays_on_loopback(command, environment)
        elif command.startswith("gaitbench ui"):
            assert_ui_prints_a_link(command, environment)
        else:
            outputs.append(subprocess.check_output(command, shell=True, env=environment, text=True))
    [row] = api.leaderboard().to_dicts()
    assert row["protocol"] == "held-out-day" and "s003" in outputs[-1]
    assert f"cnn2d & {row['recording_balanced_accuracy']:.3f} (" in Path("table.tex").read_text()
    assert {"methods.txt", "confusion-cnn2d.pdf", "confusion-cnn2d.csv"} <= {
        path.name for path in Path().glob("figures/*/*")
    }
