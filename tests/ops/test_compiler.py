import os
import subprocess
import sys

from kgreason.ops import compiler

LOOP = """
from compiler import compiled

@compiled()
def twice(x):
    return 2 * x

print(twice(21), type(twice._cache).__name__)
"""


def test_a_loop_runs_whether_or_not_its_cache_can_be_written(tmp_path):
    def run():
        settings = {"HOME": str(home), "PYTHONPATH": str(tmp_path), "PATH": os.defpath}
        command = [sys.executable, "-B", str(tmp_path / "loop.py")]
        return subprocess.run(command, env=settings, capture_output=True, text=True, check=True)

    home = tmp_path / "home"
    (tmp_path / "compiler.py").symlink_to(compiler.__file__)
    (tmp_path / "loop.py").write_text(LOOP)
    # A file in a folder's place stops any user from writing there, root included.
    home.touch()
    (tmp_path / "__pycache__").touch()
    assert run().stdout.split() == ["42", "NullCache"]
    (tmp_path / "__pycache__").unlink()
    assert run().stdout.split() == ["42", "FunctionCache"]
