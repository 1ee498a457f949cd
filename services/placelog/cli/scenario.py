"""`placelog scenario`."""

import typer

app = typer.Typer(help="Test a policy against timed steps.", no_args_is_help=True)
