"""`openwam text-cache`."""

import os

from openwam.cli.arguments import Config, Modules, Overrides, read_settings


def text_cache(config: Config, overrides: Overrides = None, modules: Modules = None) -> None:
    """Embed the config's prompts into text_embedding_cache_dir. Run it again to resume.

    +overwrite=true encodes every prompt anew. +packed=true writes a few shards in place of a file
    for each prompt, and converts existing files. Under torchrun, each rank takes a share.
    """
    values = read_settings(config, overrides, modules)

    from openwam.config import Settings
    from openwam.dataloader.prompt_sets import prompt_sets
    from openwam.text import precompute

    class Options(Settings):
        overwrite: bool = False
        packed: bool | None = None

    options = Options.parse({key: values.pop(key, None) for key in Options.model_fields})
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    for settings, prompts in prompt_sets(values).items():
        done = precompute(prompts, settings, **dict(options), rank=rank, world_size=world_size)
        print(
            f"Rank {rank}: " * (world_size > 1) + f"{done.encoded} prompts encoded, "
            f"{done.converted} converted and {done.kept} kept in {settings.text_folder}"
        )
        if done.converted and done.is_packed:
            print("The converted .pt files are now needed only by other programs.")
