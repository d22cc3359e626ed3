"""A dataset's own names, as config values."""

import re


def literal(text: str) -> str:
    """Escaped so that OmegaConf does not take `${...}` in it for something to evaluate."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
