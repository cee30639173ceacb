"""What every model shares: labels, validation, scores, one training loop and one file format.

Only `xsky.learning.loop` imports torch.
"""

from xsky.learning.model import Model, load_model

__all__ = ["Model", "load_model"]
