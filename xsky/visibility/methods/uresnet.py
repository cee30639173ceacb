"""The method of Wang and Chen: a U-shaped residual network that estimates the extinction.

Koschmieder's law then gives the visibility.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import cv2
import numpy as np
import torch
from torch import nn

from xsky.camera.source import Frame
from xsky.core.errors import XskyError
from xsky.core.fog import KOSCHMIEDER_CONSTANT
from xsky.core.types import Floats, Pixels, Positions
from xsky.learning.loop import Learner, choose_device, predict, restore, weights
from xsky.learning.model import Arrays, part, prefixed
from xsky.learning.splits import validation_fold
from xsky.visibility.detail import Detail
from xsky.visibility.methods import Examples, Fitted, Prediction, Predictor
from xsky.visibility.methods.network import NetworkMethod
from xsky.visibility.view import View

_WIDTH = 64  # feature maps in each layer
_RESIDUAL_UNITS = 5
_MIN_SIZE, _MAX_SIZE = 16, 1024  # pixels

# Limits on ln(extinction per metre), far outside real air. They prevent overflow in training.
_MIN_LOG_EXTINCTION, _MAX_LOG_EXTINCTION = -15, 5


def _normalised(layer: nn.Module) -> nn.Sequential:
    """Follow a layer with batch normalisation and ReLU."""
    return nn.Sequential(layer, nn.BatchNorm2d(_WIDTH), nn.ReLU(inplace=True))


def _convolution() -> nn.Conv2d:
    return nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1, bias=False)


def _upsampling() -> nn.ConvTranspose2d:
    return nn.ConvTranspose2d(_WIDTH, _WIDTH, 2, stride=2, bias=False)


class ResidualUnit(nn.Module):
    """``ReLU(F(x) + x)``, where F is two normalised 3x3 convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            _normalised(_convolution()), _convolution(), nn.BatchNorm2d(_WIDTH)
        )

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        """Apply the unit."""
        return torch.relu(self.residual(maps) + maps)


class ExtinctionNet(Learner):
    """Down by 4, five residual units, up by 4, and one map whose mean is the log extinction.

    Parameters
    ----------
    typical
        The visibility, in metres, that the untrained network answers.
    """

    def __init__(self, typical: float = 1000.0) -> None:
        super().__init__()
        last = nn.Conv2d(_WIDTH, 1, 1)
        assert last.bias is not None
        nn.init.constant_(last.bias, math.log(KOSCHMIEDER_CONSTANT / typical))
        self.layers = nn.Sequential(
            _normalised(nn.Conv2d(3, _WIDTH, 7, stride=2, padding=3, bias=False)),
            nn.MaxPool2d(3, stride=2, padding=1),
            *(ResidualUnit() for _ in range(_RESIDUAL_UNITS)),
            _normalised(_upsampling()),
            _normalised(_upsampling()),
            _normalised(_convolution()),
            last,
        )

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        """Give the meteorological optical range, ``-ln(0.05) / extinction``, in metres."""
        scaled = pictures.permute(0, 3, 1, 2) / 127.5 - 1  # channels first, from -1 to 1
        log_extinction = self.layers(scaled).mean(dim=(1, 2, 3))
        log_extinction = log_extinction.clamp(_MIN_LOG_EXTINCTION, _MAX_LOG_EXTINCTION)
        return KOSCHMIEDER_CONSTANT / torch.exp(log_extinction)

    def losses(self, *batch: torch.Tensor) -> Iterator[torch.Tensor]:
        """Yield the mean absolute error in metres."""
        pictures, metres = batch
        yield nn.functional.l1_loss(self(pictures), metres)


@dataclass(frozen=True, kw_only=True)
class UResNetMethod(NetworkMethod):
    """The method "uresnet". `xsky.visibility.fit` describes its options."""

    saved_options: ClassVar = ("size",)

    size: int = 224

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.size, int) or not _MIN_SIZE <= self.size <= _MAX_SIZE:
            raise XskyError(
                f"size={self.size!r} must be a whole number from {_MIN_SIZE} to {_MAX_SIZE}."
            )

    def extract(self, view: View, frame: Frame, detail: Detail) -> Pixels:
        """Give the frame, resized to a square."""
        square = cv2.resize(view.rgb(frame), (self.size, self.size), interpolation=cv2.INTER_AREA)
        return np.asarray(square)

    def fit(self, examples: Examples) -> Fitted:
        """Train on all folds but one. That one is used to choose the best epoch."""
        inputs, observed = examples.inputs, examples.observed
        metres = np.exp(observed).astype(np.float32)
        is_validation = validation_fold(examples.folds, observed)
        training, validation = np.flatnonzero(~is_validation), np.flatnonzero(is_validation)

        def read_batch(samples: Positions, _: object) -> tuple[Pixels, Floats]:
            return inputs[samples], metres[samples]

        build = partial(ExtinctionNet, typical=float(np.median(metres[training])))
        trained = self.train("uresnet", build, read_batch, examples, training, validation)

        lowest, highest = observed.min(), observed.max()
        estimates = np.log(predict(trained.learner, inputs[validation]))
        held_out = np.full(len(metres), np.nan)
        held_out[validation] = np.clip(estimates, lowest, highest)
        arrays = prefixed("network", weights(trained.learner))
        arrays["range"] = np.array([lowest, highest])
        return Fitted(arrays, held_out, self.describe_training(trained))

    def predictor(self, arrays: Arrays) -> Predictor:
        """Give the trained network, with its estimates kept within the range of its labels."""
        network = restore(ExtinctionNet(), part("network", arrays)).to(choose_device(None))
        lowest, highest = arrays["range"]

        def predict_frame(picture: Pixels) -> Prediction:
            metres = predict(network, picture[None])[0]
            return Prediction(float(np.clip(math.log(metres), lowest, highest)))

        return predict_frame
