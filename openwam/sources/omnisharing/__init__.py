"""PaXini OmniSharing recordings, read in place. See docs/omnisharing.md."""

from openwam.sources.omnisharing.episode import Episode, detect_stage
from openwam.sources.omnisharing.names import Stage

__all__ = ["Episode", "Stage", "detect_stage"]
