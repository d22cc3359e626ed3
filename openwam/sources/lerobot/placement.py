"""Which frames of a video file belong to which episode."""

from dataclasses import dataclass

import numpy as np

from openwam.video.index import VideoIndex

_MAX_MISS_FRAMES = 0.4  # Further from a frame than this, an offset could mean either neighbour.


@dataclass(frozen=True)
class Claim:
    """What the metadata says of one episode's stretch of the file."""

    from_seconds: float
    to_seconds: float
    length: int


def place_episodes(index: VideoIndex, claims: list[Claim], fps: float) -> list[range | str]:
    """For claims in time order: the frames in each, or why they cannot be told.

    Offsets are running sums, so they drift from the real times. Each is therefore measured from
    the previous episode's real first frame, and only one episode's drift must stay under a frame.
    """
    pts_seconds = index.pts_seconds
    period = float(np.median(np.diff(pts_seconds))) if len(pts_seconds) > 1 else 1 / fps
    edges = np.append(pts_seconds, pts_seconds[-1] + period)
    starts_file = claims[0].from_seconds <= max(edges[0], 0)
    drift = edges[0] - claims[0].from_seconds if starts_file else 0.0
    places: list[range | str] = []
    overrun = False
    for claim in claims:
        first, miss = _nearest(edges, claim.from_seconds + drift)
        if first == len(pts_seconds):
            overrun = overrun or abs(miss) < period / 2
            places.append(
                f"it should start at {claim.from_seconds:.3f} s, "
                f"but the file ends at {edges[-1]:.3f} s"
            )
            continue
        if abs(miss) > _MAX_MISS_FRAMES * period:
            places.append(f"it should start at {claim.from_seconds:.3f} s, where there is no frame")
            continue
        drift += miss
        end = claim.to_seconds + drift
        stop, miss = _nearest(edges, end)
        if abs(miss) > period / 2:
            stop = int(pts_seconds.searchsorted(end))
        places.append(range(first, stop))
        overrun = overrun or (len(claims) > 1 and end > edges[-1] + period / 2)

    # Where the offsets were not measured on this file, any episode may have lost or gained frames.
    spans = [place for place in places if isinstance(place, range)]
    has_surplus = spans and spans[-1].stop < len(pts_seconds)
    starts_mid_clip = any(
        not index.is_keyframe[index.packet_of_frame[span.start]] for span in spans
    )
    in_doubt = overrun or (has_surplus and starts_mid_clip)
    if not in_doubt and all(map(_is_complete, places, claims)):
        return places
    if _counts_agree(pts_seconds, claims, period, fps):
        stops = np.cumsum([claim.length for claim in claims]).tolist()
        return [range(stop - claim.length, stop) for stop, claim in zip(stops, claims, strict=True)]
    doubt = (
        f"the metadata places episodes up to {claims[-1].to_seconds:.3f} s, but the file ends at "
        f"{edges[-1]:.3f} s, so none of its offsets can be trusted"
    )
    pairs = zip(places, claims, strict=True)
    return [doubt if in_doubt and _is_complete(place, claim) else place for place, claim in pairs]


def _nearest(times: np.ndarray, time: float) -> tuple[int, float]:
    after = min(int(times.searchsorted(time)), len(times) - 1)
    nearest = after - 1 if after and time - times[after - 1] < times[after] - time else after
    return nearest, times[nearest] - time


def _is_complete(place: range | str, claim: Claim) -> bool:
    return isinstance(place, range) and len(place) >= claim.length


def _counts_agree(pts_seconds: np.ndarray, claims: list[Claim], period: float, fps: float) -> bool:
    """Whether the file has a frame for each row, and only its clock runs at another rate."""
    lengths = np.array([claim.length for claim in claims])
    stops = np.cumsum(lengths)
    spans = np.array([(claim.from_seconds, claim.to_seconds) for claim in claims]) * fps
    return bool(
        stops[-1] == len(pts_seconds)
        and np.abs(spans - np.column_stack([stops - lengths, stops])).max() < 0.5
        and np.diff(pts_seconds).max(initial=0) < 1.5 * period
    )
