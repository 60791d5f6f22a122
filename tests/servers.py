"""Servers for tests and benchmarks, each on a free port of loopback."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).parent.parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # Ray then takes 127.0.0.1 for its address, on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_health_check_period_ms": "1000",
    "GLOO_SOCKET_IFNAME": "lo",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def program(arguments, port, **options):
    """Runs until the block ends, which begins once it listens."""
    with subprocess.Popen(list(map(str, arguments)), **options) as process:
        try:
            deadline = time.monotonic() + 300
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                assert process.poll() is None and time.monotonic() < deadline, f"{arguments} did not start"
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()


@contextmanager
def language_model():
    """The address of a real OpenAI-compatible server."""
    port, command = free_port(), Path(sys.executable).with_name("transformers")
    arguments = [command, "serve", MODEL, "--host", "127.0.0.1", "--port", port, "--dtype", "float32"]
    with program(arguments, port, stdout=subprocess.DEVNULL):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def router(config, folder, **options):
    """The address of `proctor router serve`."""
    port, path = free_port(), Path(folder, "router.json")
    path.write_text(json.dumps(config | {"port": port}))
    with program([Path(sys.executable).with_name("proctor"), "router", "serve", path], port, **options):
        yield f"http://127.0.0.1:{port}/v1"


def postgres_programs():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    return Path(found[0]).parent if found else None


@contextmanager
def postgres(password="s3cret-word", settings=()):
    """The address of a new PostgreSQL server, which refuses to run as root."""
    programs, port = postgres_programs(), free_port()
    user = {"user": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, "postgres")

        def run(name, *arguments):
            command = [programs / name, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)

        run(
            "initdb",
            "-N",
            "-U",
            "proctor",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            f"--pwfile={folder}/password",
        )
        options = " -c ".join([f"-h 127.0.0.1 -p {port} -k {folder}", *settings])
        run("pg_ctl", "-l", f"{folder}/log", "-o", options, "start")
        try:
            yield f"postgresql://proctor:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def pgbouncer_program():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(url, pool_size=1, pool_mode="transaction"):
    """The address of the PostgreSQL server at `url` through PgBouncer, which refuses to run as root.

    With one server connection in the pool, every client meets whatever another has left on it.
    """
    server = urlsplit(url)
    port = free_port()
    user = {"user": "postgres"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "postgres")
        Path(folder, "users").write_text(f'"{server.username}" "{server.password}"\n')
        settings = [
            "[databases]",
            f"* = host=127.0.0.1 port={server.port}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            f"auth_file = {folder}/users",
            f"pool_mode = {pool_mode}",
            f"default_pool_size = {pool_size}",
        ]
        Path(folder, "pgbouncer.ini").write_text("\n".join(settings) + "\n")
        with program([pgbouncer_program(), "-q", "pgbouncer.ini"], port, cwd=folder, **user):
            yield url.replace(f":{server.port}/", f":{port}/")


@contextmanager
def ray_cluster(*nodes):
    """The address of a Ray cluster. Each node is given as its own environment variables, the head's first."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file the head asks cloud metadata servers where it is, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with subprocess.Popen(
            [sys.executable, ROOT / "tests" / "ray_nodes.py", *map(json.dumps, nodes)],
            env=os.environ | LOOPBACK | {"HOME": home, "RAY_TMPDIR": home},
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            yield process.stdout.readline().strip()


def torchrun(*arguments):
    """Two ranks of a module, from the project's folder."""
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
    ]
    command += ["--master-port", free_port(), "-m", *arguments]
    options = {"cwd": ROOT, "env": os.environ | LOOPBACK, "timeout": 600}
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)


def completion(text, **message):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": text, **message},
    }
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def chunk(text):
    record = {
        "id": "1",
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": {"content": text}}],
    }
    return f"data: {json.dumps(record)}\n\n".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def answer(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.body = json.loads(content) if content else None
        self.server.requests.append((self.command, self.path, self.headers, self.body))
        reply = self.server.script(self)
        status, content, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        content = json.dumps(content).encode() if isinstance(content, dict) else content
        whole = isinstance(content, bytes)
        usual = {"Content-Type": "application/json" if whole else "text/event-stream"}
        usual |= {"Content-Length": len(content)} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response(status)
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in () if whole else content:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            self.wfile.flush()
        self.wfile.write(content if whole else b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *arguments):
        """A script raises to break a connection."""


@contextmanager
def scripted(script):
    """`script` gets the request, and gives JSON, bytes or a stream of them, or those between a status and
    headers."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.url = script, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
