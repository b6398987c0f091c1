"""An urgent job that keeps taking the device from the job under test, and giving it back."""

import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import PATIENCE, wait_until
from opencl import Puppet

NAME = "subject"


class Rival:
    def __init__(self, instance, env):
        self._instance = instance
        self._env = env
        self._puppet = Puppet.managed(instance, "--priority", "urgent", "--name", "rival", env=env)
        self._puppet("kernels 1 0")
        self._puppet("finish")

    def contest(self, *command, options=(), hold_first=True, env=None, patience=PATIENCE, **more):
        """Runs a low job to its end, and returns its exit status, output and errors.

        With `hold_first` the device is taken until `status` shows the job held, which proves that
        it is managed. Without, it changes hands from the job's first command on.
        """
        if hold_first:
            self._puppet("busy 1 40")
        options = ("--priority", "low", "--name", NAME, *options)
        job = self._instance.start(*options, "--", *command, env=env or self._env, **more)
        if hold_first:
            wait_until(lambda: job.poll() is not None or self._is_held(), "a hold", patience)
            assert job.poll() is None, f"it ended without being held: {job.communicate()}"
            self._puppet("rest")

        over = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            pestering = pool.submit(self._pester, over)
            try:
                out, errors = job.communicate(timeout=patience)
            finally:
                over.set()
            pestering.result()
        return subprocess.CompletedProcess(command, job.returncode, out, errors)

    def _is_held(self):
        job = self._instance.job(NAME)
        return job and job["state"] == "held"

    def _pester(self, over):
        while not over.wait(random.uniform(0, 0.03)):
            self._puppet(f"kernels {random.randint(1, 3)} 1")
            self._puppet("finish")
