"""The command that ends a refusal reads the same rows in the same way, wherever they came from."""

import gzip
import shlex

import pytest
from click.testing import CliRunner

from dbclust.cli import main

ROWS = "name,x,y\n#N/A,0.5,0.5\n" + "".join(f"n{i},{i}.5,{3 * i}.5\n" for i in range(6))


@pytest.mark.parametrize("cell", ["(800.5)", "−800.5"])
@pytest.mark.parametrize("source", ["run[1].csv", "-", "gzip"])
def test_a_negative_number_keeps_its_value(tmp_path, monkeypatch, source, cell):
    monkeypatch.chdir(tmp_path)
    content = f"{ROWS},,\n03/04/2024,{cell},1.5\n".encode()
    (tmp_path / "run[1].csv").write_bytes(content)
    (tmp_path / "run1.csv").write_text(ROWS)
    source, stdin = ("-", gzip.compress(content)) if source == "gzip" else (source, content)
    refusal = CliRunner().invoke(main, ["dbscan", source, "--eps", "2"], input=stdin)
    assert refusal.exit_code == 1
    result = CliRunner().invoke(main, shlex.split(refusal.stderr.splitlines()[-1])[1:], input=stdin)
    _, first, *others, last = result.stdout.splitlines()
    assert (first[:7], len(others), last) == ('"#N/A",', 6, "03/04/2024,-800.5,1.5,-1,noise")


def test_a_total_on_standard_input_can_be_kept():
    stdin = f"{ROWS}Total,18.5,48.5\n"
    message = CliRunner().invoke(main, ["dbscan", "-", "--eps", "2"], input=stdin).stderr
    assert "the last line of the input" in message
    source = message.split("as a query: ")[1].strip()
    assert "Total,18.5" in CliRunner().invoke(main, ["dbscan", source, "--eps", "2"], input=stdin).stdout
