"""Simulated hosts on this machine, each with its own network, processes, host name, home and SSH server."""

import getpass
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import psutil

from tests.support import ROOT, wait_until

# No namespace has a route out. Each mounts a /tmp of its own, as Ray keeps its state there.
BOOT = """
set -e
hostname {name}
mount --bind {directory}/passwd /etc/passwd
mount --bind {directory}/hosts /etc/hosts
mount -t tmpfs tmpfs /run && mkdir /run/sshd
mount -t tmpfs tmpfs /tmp
touch {directory}/up
{program} &
trap exit TERM
while true; do sleep 1 & wait $!; done
"""
BASHRC = """
export RAY_OVERRIDE_RESOURCES='{"CPU": CPU_COUNT}' OMP_NUM_THREADS=1 UV_OFFLINE=1 UV_NO_BUILD_ISOLATION=1
export RAY_worker_niceness=0
"""


def find_uv():
    return shutil.which("uv", path=f"{sys.prefix}-uv/bin")


def _link_environment(directory):
    """The hosts can reach no package index, so they find all but gaitbench installed, as links to this environment."""
    venv.create(directory / "venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib"))
    for path in packages.iterdir():
        target = directory / "venv" / path.relative_to(sys.prefix)
        if "gaitbench" in path.name or path.name == "__pycache__":
            continue
        if path.suffix == ".dist-info":  # uv ignores a link. Without RECORD, it cannot uninstall the linked files.
            shutil.copytree(path, target, ignore=shutil.ignore_patterns("RECORD", "licenses"))
        else:
            target.symlink_to(path)
    script = Path(sys.prefix, "bin/ray").read_text()
    (directory / "venv/bin/ray").write_text(script.replace(sys.prefix, str(directory / "venv")))
    (directory / "venv/bin/ray").chmod(0o755)
    (directory / "venv-uv/bin").mkdir(parents=True)
    (directory / "venv-uv/bin/uv").symlink_to(find_uv())


class Host:
    def __init__(self, lab, name, address, program):
        self.name, self.address, self.directory = name, address, lab.directory / name
        self.home, self.namespace = self.directory / "home", f"{lab.prefix}{name}"
        self.home.mkdir(parents=True)
        accounts = [line for line in Path("/etc/passwd").read_text().splitlines() if not line.startswith("root:")]
        (self.directory / "passwd").write_text("\n".join([f"root:x:0:0::{self.home}:/bin/bash", *accounts, ""]))
        (self.directory / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")  # As on Debian and Ubuntu.
        lab.run_ip(f"netns add {self.namespace}")
        lab.run_ip(f"-n {lab.switch} link add {name} type veth peer name eth0 netns {self.namespace}")
        lab.run_ip(f"-n {lab.switch} link set {name} master lan up")
        for step in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            lab.run_ip(f"-n {self.namespace} {step}")
        script = BOOT.format(name=name, directory=self.directory, program=program)
        isolate = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts"]
        self.process = psutil.Popen(["ip", "netns", "exec", self.namespace, *isolate, "bash", "-c", script])
        wait_until((self.directory / "up").exists, 10)

    def start(self, script, **options):
        enter = ["nsenter", "--target", str(self.process.children()[0].pid), "--net", "--pid", "--mount", "--uts"]
        path = f"PATH={Path(sys.executable).parent}:/usr/bin:/bin:/usr/sbin"
        environment = [
            "env",
            "-i",
            path,
            f"HOME={self.home}",
            "USER=root",
            "RAY_USAGE_STATS_REPORT_URL=disabled://none",
        ]
        return subprocess.Popen(
            [*enter, *environment, "bash", "-c", script], stdin=subprocess.DEVNULL, text=True, **options
        )

    def run(self, script, timeout_s=600):
        with (self.directory / "log").open("w+") as log:
            status = self.start(script, stdout=log, stderr=log).wait(timeout_s)
            log.seek(0)
            output = log.read()
        assert status == 0, output[-6000:]
        return output

    def kill_host(self):
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()


class Lab:
    """A laptop, a head without CPUs as on AWS, and two workers, on one switch. `directory` must lie outside /tmp."""

    def __init__(self, directory):
        self.directory, self.prefix, self.hosts = directory, f"gaitbench{os.getpid()}", []
        self.switch = f"{self.prefix}switch"

    def run_ip(self, arguments):
        subprocess.run(["ip", *arguments.split()], check=True)

    def build(self):
        for step in (f"netns add {self.switch}", f"-n {self.switch} link add lan up type bridge"):
            self.run_ip(step)
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.directory / key], check=True)
        sshd = f"/usr/sbin/sshd -D -f /dev/null -h {self.directory}/host -o StrictModes=no -o UsePAM=no"
        sshd += f" -o AuthorizedKeysFile={self.directory}/user.pub -o PasswordAuthentication=no"
        for i, name in enumerate(("laptop", "head", "worker1", "worker2"), 1):
            self.hosts.append(Host(self, name, f"10.99.0.{i}", sshd if i > 1 else "true"))
        self.laptop, self.head, *self.workers = self.hosts
        for host in (self.head, *self.workers):
            _link_environment(host.home / ".gaitbench")
            (host.home / ".bashrc").write_text(BASHRC.replace("CPU_COUNT", "0" if host is self.head else "1"))
        (self.laptop.home / ".ssh").mkdir()
        shutil.copy(self.directory / "user", self.laptop.home / ".ssh/gaitbench")
        text = (ROOT / "cluster/local.yaml").read_text().replace("ACCOUNT", getpass.getuser())
        text = text.replace("HEAD_ADDRESS", self.head.address).replace(
            "WORKER_ADDRESS", ", ".join(host.address for host in self.workers)
        )
        (self.laptop.home / "local.yaml").write_text(text)

    def remove(self):
        for host in self.hosts:
            host.kill_host()
        for namespace in (*(host.namespace for host in self.hosts), self.switch):
            subprocess.run(["ip", "netns", "delete", namespace], check=False)
