"""A private MinIO server on loopback, for tests and benchmarks.

with minio_server() as server:
    bl.open(f"s3://{server.bucket}/brain", storage_options=server.options())
"""

import fcntl
import http.client
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pyarrow import fs

INSTALL_PREFIX = Path.home() / ".cache" / "brainlake" / "minio"
START_SECONDS = 60
HOW_TO_GET = (
    "The S3 tests need MinIO. Put `minio` on PATH (conda-forge calls it `minio-server`), "
    "or put `micromamba` on PATH and the tests will install it by themselves."
)


@dataclass
class Minio:
    """Where a running server listens, and the dummy keys that it accepts."""

    port: int
    bucket: str = "brains"
    region: str = "us-east-1"
    access_key: str = "dummy-access-key"
    secret_key: str = "dummy-secret-key"

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def options(self, endpoint: str | None = None) -> dict[str, str]:
        """Return `storage_options` for this server, or for a proxy in front of it."""
        return {
            "aws_endpoint": endpoint or self.endpoint,
            "aws_region": self.region,
            "aws_access_key_id": self.access_key,
            "aws_secret_access_key": self.secret_key,
            "allow_http": "true",
        }

    def environment(self, endpoint: str | None = None) -> dict[str, str]:
        """Return the same settings as environment variables."""
        return {
            "AWS_ENDPOINT_URL": endpoint or self.endpoint,
            "AWS_REGION": self.region,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    @cached_property
    def filesystem(self) -> Any:
        """An independent client, whose paths are `bucket/key`."""
        return fs.S3FileSystem(
            endpoint_override=self.endpoint,
            region=self.region,
            access_key=self.access_key,
            secret_key=self.secret_key,
            allow_bucket_creation=True,
            allow_delayed_open=True,
        )


def find_minio() -> str:
    """Return the program's path, installing it on first use."""
    if on_path := shutil.which("minio"):
        return on_path
    program = INSTALL_PREFIX / "bin" / "minio"
    INSTALL_PREFIX.parent.mkdir(parents=True, exist_ok=True)
    with open(INSTALL_PREFIX.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another run may be halfway through the install.
        if not program.exists():
            _install()
    return str(program)


def _install() -> None:
    if not shutil.which("micromamba"):
        raise RuntimeError(HOW_TO_GET)
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(INSTALL_PREFIX)]
    command += ["--override-channels", "--channel", "conda-forge", "minio-server"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        shutil.rmtree(INSTALL_PREFIX, ignore_errors=True)
        raise RuntimeError(f"{HOW_TO_GET}\nThe install failed:\n{result.stderr}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _is_ready(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@contextmanager
def minio_server(*, region: str = "us-east-1") -> Iterator[Minio]:
    """Run a server with one empty bucket, and remove its data afterwards."""
    # No client in this process or its children may fall back on an instance's metadata service.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    program = find_minio()
    server = Minio(_free_port(), region=region)
    with tempfile.TemporaryDirectory(prefix="minio-") as folder:
        settings = {
            "HOME": folder,
            "PATH": os.environ["PATH"],
            "MINIO_ROOT_USER": server.access_key,
            "MINIO_ROOT_PASSWORD": server.secret_key,
            "MINIO_SITE_REGION": region,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [program, "server", f"{folder}/data", "--address", f"127.0.0.1:{server.port}"]
        log = Path(folder, "log")
        with log.open("w") as output:
            process = subprocess.Popen(command, env=settings, stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(server.port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"MinIO did not start:\n{log.read_text()}")
                time.sleep(0.05)
            server.filesystem.create_dir(server.bucket)
            yield server
        finally:
            process.kill()  # Its data is about to go, so a clean shutdown would only cost time.
            process.wait()
