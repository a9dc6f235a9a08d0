import pytest

from boltzmachine.cli import main


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Run a command in an empty directory, and return its captured output."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, *arguments, status=0):
        actual = main([*line.split(), *map(str, arguments)])
        output = capsys.readouterr()
        assert actual == status, output.err
        return output

    return run_command
