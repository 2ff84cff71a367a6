"""How soon a command answers."""

import subprocess
import sys

from benchmarks.peers.contest import Entrant


class Help(Entrant):
    arguments = ("-m", "kgreason", "--help")

    def run(self):
        self.done = subprocess.run([sys.executable, *self.arguments], capture_output=True)

    def quality(self):
        return f"exit status {self.done.returncode}"


class ImportTorch(Help):
    name, arguments = "import torch", ("-c", "import torch")
