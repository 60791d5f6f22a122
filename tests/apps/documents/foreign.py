"""A strategy for an interpreter without Proctor. Like Marker's OCR, it starts a server in a session of its
own."""

import atexit
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

atexit.register(Path("tidied").touch)


def read(page):
    if page.number == 1:
        server = subprocess.Popen(
            [sys.executable, "-c", "import time; time.sleep(60)"], start_new_session=True
        )
        page.path.with_name("server.pid").write_text(str(server.pid))
        return f"page 1 {'with' if find_spec('proctor') else 'without'} Proctor"
    return time.sleep(60)
