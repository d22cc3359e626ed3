"""`openwam serve`."""

import logging
import os
import pkgutil
import sys
from typing import Annotated, Any

import typer

from openwam.cli.arguments import Modules, Overrides, read_settings
from openwam.errors import ConfigError
from openwam.extras import import_extra
from openwam.wire import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE


def serve(
    bundle: Annotated[
        str, typer.Argument(help="The folder that save_bundle wrote to; with --replay, a config.")
    ],
    overrides: Overrides = None,
    policy: Annotated[
        str | None, typer.Option(help="module:factory, which makes the policy from the bundle.")
    ] = None,
    replay: Annotated[
        str | None, typer.Option(metavar="EPISODE", help="Answer from this recorded episode.")
    ] = None,
    source: Annotated[str | None, typer.Option(help="The source of a mixture.")] = None,
    host: Annotated[
        str, typer.Option(help=f"Any but a loopback address needs ${TOKEN_VARIABLE}.")
    ] = DEFAULT_HOST,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = DEFAULT_PORT,
    inference_mode: Annotated[
        str, typer.Option(help="sync, or async to compute the next chunk during this one.")
    ] = "sync",
    inference_horizon: Annotated[
        int | None, typer.Option(min=1, help="Actions used of each chunk. By default, all.")
    ] = None,
    inference_delay_steps: Annotated[
        int | None, typer.Option(min=1, help="How many steps ahead async begins the next chunk.")
    ] = None,
    max_connections: Annotated[int, typer.Option(min=1, help="More are refused.")] = 128,
    modules: Modules = None,
) -> None:
    """Serve a policy over WebSocket, with the preprocessing that it was trained on."""
    if (policy is None) == (replay is None):
        raise ConfigError("Give either --policy module:factory or --replay EPISODE.")
    if policy and (overrides or modules):
        raise ConfigError("A bundle is served as it was trained. Remove key=value and --import.")

    for module in ("websockets", "pybase64"):
        import_extra(module, "serve")
    from openwam.deploy import PolicyServer, load_bundle
    from openwam.deploy.listener import Listener

    Listener(host, port, None).close()  # A bad address shows before the model is loaded.
    logging.basicConfig(format="%(message)s")
    logging.getLogger("openwam").setLevel(logging.INFO)
    if replay is None:
        loaded = load_bundle(bundle, source)
        answer = _factory(str(policy))
    else:
        answer = _replay(read_settings(bundle, overrides, modules), replay, source)
        loaded = answer.bundle
    server = PolicyServer(
        answer,
        loaded,
        inference_mode=inference_mode,
        inference_horizon=inference_horizon,
        inference_delay_steps=inference_delay_steps,
        max_connections=max_connections,
        is_factory=replay is None,
    )
    for slot, camera in loaded.pipeline.layout.cameras.items():
        print(f"{slot}: {camera.name}, shown at {camera.height}x{camera.width}")
    print(f"state: {loaded.pipeline.state_width} numbers")
    print(f"Serving on {server.start(host, port).url}", flush=True)
    server.wait()


def _replay(settings: dict[str, Any], episode: str, source: str | None) -> Any:
    from openwam.dataloader.registry import build_dataset
    from openwam.deploy.replay import ReplayPolicy

    policy = ReplayPolicy(build_dataset(settings), episode, source)
    print(f"Episode {episode}: {len(policy)} actions")
    return policy


def _factory(name: str) -> Any:
    sys.path.insert(0, os.getcwd())
    module, _, function = name.strip().partition(":")
    if not all(part.isidentifier() for part in f"{module}.{function}".split(".")):
        raise ConfigError(f"--policy takes module:factory, such as my.policy:load, not {name!r}.")
    try:
        return pkgutil.resolve_name(f"{module}:{function}")
    except (ModuleNotFoundError, AttributeError) as error:
        raise ConfigError(f"--policy {name}: {error}.") from None
