"""`placelog whatif`."""

import typer

app = typer.Typer(help="Ask what would happen if the cluster or the policy changed.", no_args_is_help=True)
