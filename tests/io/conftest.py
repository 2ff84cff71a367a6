import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes, exactly as given, and returns the file's path."""

    def write(content, name="input.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
