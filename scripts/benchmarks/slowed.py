"""Runs a command with its processes stopped for 15% of the time, too briefly to count as a pause."""

import os
import signal
import subprocess
import sys
import time

SHARE, PERIOD_S = 0.15, 0.04

with subprocess.Popen(sys.argv[1:], start_new_session=True) as child:
    while child.poll() is None:
        os.killpg(child.pid, signal.SIGSTOP)
        time.sleep(SHARE * PERIOD_S)
        os.killpg(child.pid, signal.SIGCONT)
        time.sleep((1 - SHARE) * PERIOD_S)
sys.exit(child.returncode)
