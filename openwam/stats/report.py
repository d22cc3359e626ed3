"""A statistics file as text."""

import pandas as pd

from openwam.stats.store import Document
from openwam.stats.summary import FIELDS


def statistics_table(document: Document) -> str:
    """One table for each block, with a row for each dimension."""
    tables = []
    for name, block in {"statistics": document, **document}.items():
        if isinstance(block, dict) and (fields := [field for field in FIELDS if field in block]):
            table = pd.DataFrame({field: pd.Series(block[field]) for field in fields})
            tables.append(table.rename_axis(columns=name).to_string(float_format="{:.5g}".format))
    return "\n\n".join(tables)
