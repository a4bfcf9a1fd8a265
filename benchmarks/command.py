"""The command line of a group of benchmarks."""

import ast
import sys
from importlib import import_module
from pathlib import Path

import typer


def run(group: str) -> None:
    """Run the benchmark that the first argument names, or list the group's without importing them."""
    folder = Path(import_module(group).__file__).parent
    files = {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}
    name, *arguments = sys.argv[1:] or ["--help"]
    if name not in files:
        print(f"Usage: python -m {group} NAME [--help]\n")
        for each, path in files.items():
            print(f"  {each:25}{ast.get_docstring(ast.parse(path.read_bytes())).splitlines()[0]}")
        sys.exit(0 if name == "--help" else f"\nThere is no benchmark called {name}.")
    module = import_module(f"{group}.{name}")
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(help=module.__doc__)(module.main)
    app(arguments, prog_name=f"python -m {group} {name}")
