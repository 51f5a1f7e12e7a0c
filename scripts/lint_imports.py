"""Checks the import contracts in pyproject.toml. import-linter has no module that `python -m` can run."""

from importlinter.cli import lint_imports_command

if __name__ == "__main__":
    lint_imports_command(["--no-logo", "--no-cache"])
