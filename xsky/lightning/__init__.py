"""Finding lightning in camera frames. docs/lightning.md describes the method."""

from xsky.lightning.detect import lightning_events
from xsky.lightning.per_frame import composite, lightning_score

__all__ = ["composite", "lightning_events", "lightning_score"]
