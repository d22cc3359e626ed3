"""One order of joints and pads for all the episodes of a dataset, whatever order each stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from openwam.errors import DataError, listing
from openwam.sources.omnisharing.episode import Episode
from openwam.sources.omnisharing.hands import GLOVE_JOINTS, Hand


@dataclass(frozen=True)
class Layout:
    joints: Mapping[str, Sequence[str]]  # By side, as are the pads.
    pads: Mapping[str, Mapping[str, int]]  # With their widths. Empty if tactile is not wanted.

    @classmethod
    def of(cls, episode: Episode, tactile: bool) -> "Layout":
        hands = episode.hands.items()
        joints = {
            side: GLOVE_JOINTS if set(hand.joints) == set(GLOVE_JOINTS) else tuple(hand.joints)
            for side, hand in hands
        }
        return cls(
            joints, {side: hand.pads.widths for side, hand in hands if tactile and hand.pads}
        )

    def names(self, pose: Sequence[str]) -> list[str]:
        """Of a vector that holds, for each hand, `pose` and then the joints."""
        return [
            f"{side}_{name.removeprefix(f'{side}_')}"
            for side, joints in self.joints.items()
            for name in (*pose, *joints)
        ]

    def difference(self, other: "Layout") -> str | None:
        """The joints and pads that only one of the two has."""
        odd = self._parts() ^ other._parts()
        return listing(sorted(odd), limit=6) if odd else None

    def _parts(self) -> set[str]:
        pads = self.pads.items()
        return {
            *self.names(()),
            *(f"{side} {n} ({w})" for side, own in pads for n, w in own.items()),
        }

    def hands(self, episode: Episode, vector: str) -> list[tuple[Hand, np.ndarray]]:
        """Each hand of the "state" or the "action", with its joints [rows, joints]."""
        hands = episode.actions if vector == "action" else episode.hands
        if hands.keys() != self.joints.keys():
            raise DataError(
                f"{episode.path}: the hands of its {vector} are {listing(hands)}, "
                f"not {listing(self.joints)}."
            )
        return [(hands[side], hands[side].joints.take(self.joints[side])) for side in hands]

    def pad_columns(self, episode: Episode) -> dict[str, np.ndarray]:
        """For each side, the order in which to take the columns of its tactile data."""
        columns = {}
        for side, widths in self.pads.items():
            if side not in episode.hands or (pads := episode.hands[side].pads) is None:
                raise DataError(f"{episode.path} has no tactile data for the {side} hand.")
            columns[side] = pads.positions(widths)
        return columns
