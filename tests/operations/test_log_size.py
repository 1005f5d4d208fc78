import subprocess
import sys

from scrubjay.api.telemetry.logs import LOG_BYTES

LOG_TWICE = """
import logging, pathlib
from scrubjay.api.telemetry.logs import LOG_BYTES, TelemetrySettings, configure_logs
configure_logs(TelemetrySettings(), str, pathlib.Path.cwd())
logging.warning("x" * LOG_BYTES)
logging.warning("new")
"""


def test_a_full_log_is_moved_aside_while_it_is_open(tmp_path):
    (path := tmp_path / "server.log").touch(0o600)
    with path.open("ab") as log:
        subprocess.run([sys.executable, "-c", LOG_TWICE], cwd=tmp_path, stderr=log, check=True)
    assert path.read_text().split()[2:] == ["WARNING", "new"]
    older = (tmp_path / "server.log.1").stat()
    assert older.st_size > LOG_BYTES and older.st_mode & 0o777 == 0o600
