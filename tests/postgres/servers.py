"""What surrounds a Postgres server: psql, PgBouncer and a standby."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from benchmarks.servers import HOST, Postgres, free_port, postgres_program
from tests.waiting import PATIENCE, until

_USER = "postgres" if os.geteuid() == 0 else None


def dsn_of(*ports, user="postgres", database="postgres"):
    return f"postgresql://{user}@{','.join(f'{HOST}:{port}' for port in ports)}/{database}"


def psql_command(dsn):
    return [postgres_program().with_name("psql"), "-XqAt", "--set=ON_ERROR_STOP=1", dsn]


def sql(dsn, script):
    """What the statements print, one row a line."""
    finished = subprocess.run(
        psql_command(dsn),
        input=f"SET client_encoding = 'UTF8'; {script}",
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


@contextmanager
def open_transaction(dsn, script):
    """Run `script`, which must print nothing, and hold its locks for the length of a block."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(psql_command(dsn), text=True, **pipes) as psql:
        print(f"BEGIN; {script}; SELECT 'held';", file=psql.stdin, flush=True)
        assert psql.stdout.readline() == "held\n"
        yield
        print("ROLLBACK;", file=psql.stdin, flush=True)


def until_blocked(dsn, sessions):
    query = "SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted"
    until(lambda: int(sql(dsn, query)) == sessions)


@contextmanager
def _directory(prefix):
    with tempfile.TemporaryDirectory(prefix=prefix) as name:
        if _USER is not None:
            shutil.chown(name, _USER)
        yield Path(name)


@contextmanager
def pgbouncer(server):
    """The port of a pooler in transaction mode, which takes turns among two server connections."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "install the pgbouncer package"
    port = free_port()
    with _directory("yaab-pgbouncer-") as directory:
        (directory / "users").write_text('"postgres" "open sesame"\n')
        (directory / "ini").write_text(
            f"[databases]\npostgres = host={HOST} port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\nlogfile = log\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        log = directory / "log"
        with subprocess.Popen([program, "--quiet", "ini"], cwd=directory, user=_USER) as process:
            try:
                until(lambda: log.exists() and "process up" in log.read_text())
                yield port
            finally:
                process.kill()


@contextmanager
def failing_pooler(message, lets_in):
    """Answers XX000 to a login, or to the first statement. Gives its port, and a list of logins."""

    def packet(kind, body):
        return kind + (len(body) + 4).to_bytes(4) + body

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    logins.append(client.recv(1000))
                    if lets_in:
                        client.sendall(packet(b"R", bytes(4)) + packet(b"Z", b"I"))
                        client.recv(1000)
                    error = packet(b"E", f"SFATAL\0CXX000\0M{message}\0\0".encode())
                    client.sendall(error + (packet(b"Z", b"I") if lets_in else b""))

    logins = []
    with socket.create_server((HOST, 0)) as listener:
        (thread := Thread(target=serve)).start()
        try:
            yield listener.getsockname()[1], logins
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


@contextmanager
def standby_of(primary):
    """A read-only replica that has every commit before the primary acknowledges it."""
    program, port = postgres_program(), free_port()
    with _directory("yaab-standby-") as directory:
        options = ["-D", "data", "-d", primary.dsn, "-R", "--checkpoint=fast", "--no-sync"]
        backup = [program.with_name("pg_basebackup"), *options]
        subprocess.run(backup, cwd=directory, user=_USER, check=True, timeout=PATIENCE)
        command = [str(program), "-D", "data", "-h", HOST, "-p", str(port), "-k", ""]
        standby = Postgres(command, directory, port, _USER)
        with standby.running():
            sql(
                primary.dsn,
                "ALTER SYSTEM SET synchronous_standby_names = '*';"
                "ALTER SYSTEM SET synchronous_commit = remote_apply; SELECT pg_reload_conf()",
            )
            until(lambda: sql(primary.dsn, "SELECT sync_state FROM pg_stat_replication") == "sync")
            yield standby
