"""A PostgreSQL server in a scratch folder, on a local socket only. The tests, examples and benchmarks use it."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

PROGRAMS_SETTING = "DBCLUST_POSTGRES_BIN"


def find_programs() -> Path | None:
    """The folder of `initdb` and `postgres`. Debian keeps them off the PATH."""
    if named := os.environ.get(PROGRAMS_SETTING):
        return Path(named)
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


@contextmanager
def scratch_server(programs: Path, *settings: str) -> Iterator[str]:
    """Yields the folder of its socket. The role `postgres` needs no password, and any other does."""
    # The server refuses to run as root.
    user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    with TemporaryDirectory(prefix="dbclust-", dir="/tmp") as folder:  # a socket's path must be short
        if user:
            shutil.chown(folder, "nobody")
        making = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [programs / "initdb", *making], cwd=folder, check=True, stdout=subprocess.DEVNULL, **user
        )
        Path(folder, "data", "pg_hba.conf").write_text(
            "local all postgres trust\nlocal all all scram-sha-256\n"
        )
        options = [f"--{setting}" for setting in ("listen_addresses=", "port=5432", *settings)]
        with Path(folder, "log").open("w") as log:
            command = [programs / "postgres", "-D", "data", "-k", folder, *options]
            server = subprocess.Popen(command, cwd=folder, stderr=log, **user)
        try:
            while subprocess.call(
                [programs / "pg_isready", "-q", "-h", folder, "-p", "5432", "-U", "postgres"]
            ):
                if server.poll() is not None:
                    raise RuntimeError(Path(folder, "log").read_text())
                time.sleep(0.05)
            yield folder
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


def url_of(folder: str, login: str = "postgres") -> str:
    return f"postgresql://{login}@/postgres?host={folder}&port=5432"
