import shlex

import pytest

from kgreason.cli import main


@pytest.fixture
def run(capsys, workspace, reasoner):
    """Runs a command in the workspace, where the reasoner is saved as `model`."""
    reasoner.save("model")

    def run(command, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        output = capsys.readouterr()
        assert stop.value.code == status, output.err
        return output

    return run
