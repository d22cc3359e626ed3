"""The benchmark's result as a picture."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure


def draw(rates: pd.DataFrame, peer: str, peers: list[str], path: Path) -> None:
    """`rates` has a row for each contender, and a column for each workload."""
    figure = Figure((4 + 2.6 * len(rates.columns), 3.6), dpi=110, layout="constrained")
    (panels,) = figure.subplots(1, len(rates.columns), sharey=True, squeeze=False)
    labels = [label if label in peers else f"openwam: {label}" for label in rates.index]
    colours = ["#9aa0a6" if label in peers else "#1a66c2" for label in rates.index]
    for panel, (name, rate) in zip(panels, rates.items(), strict=True):
        bars = panel.barh(labels, rate, color=colours)
        panel.bar_label(bars, [f"{ratio:.1f}x" for ratio in rate / rate[peer]], padding=3)
        panel.set(title=f"Workload {name}", xlabel="samples a second", xlim=(0, 1.25 * rate.max()))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path)
