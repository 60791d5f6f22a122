"""Strategies that misbehave, for workers to import."""

import os
import subprocess
import sys
import time

from proctor.apps.documents import Reading, Strategy


def hang_on_the_first_page(page):
    if page.number == 1:
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        page.path.with_suffix(".pid").write_text(str(child.pid))
        time.sleep(60)
    return "awake"


def unruly(page):
    print("chatter")
    if page.number == 1:
        os._exit(9)
    return None if page.number == 2 else 1 / 0


def unsure(page):
    return Reading(f"page {page.number} in {page.language}", 0.4)


NAMED = Strategy("mine", f"{__name__}:unsure", deadline=5)
