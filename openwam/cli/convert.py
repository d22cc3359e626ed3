"""`openwam convert`."""

import typer

convert = typer.Typer(help="Write a LeRobot dataset from another format.", no_args_is_help=True)
