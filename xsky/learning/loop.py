"""The training loop of every network: seeded, resumable, and on a CPU or a GPU."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from xsky.core.errors import FileError, XskyError
from xsky.learning.model import Arrays, part, prefixed, read_arrays, write_arrays

#: Gives the arrays of a batch, from the positions of its samples. In training it is also given a
#: generator, the only source of chance that augmentation may use; in validation, None.
Batches = Callable[[NDArray[np.int64], np.random.Generator | None], Sequence[NDArray[Any]]]


class Learner(torch.nn.Module):
    """One or more networks, with how they learn."""

    def optimisers(self) -> Sequence[torch.optim.Optimizer]:
        """Give the optimisers, in the order in which they step."""
        return [torch.optim.Adam(self.parameters(), 1e-3)]

    def losses(self, *batch: torch.Tensor) -> Iterator[torch.Tensor]:
        """Yield a mean loss for each optimiser, which steps before the next is asked for.

        So a GAN yields its discriminator's loss, and then its generator's.
        """
        raise NotImplementedError

    def error(self, *batch: torch.Tensor) -> torch.Tensor:
        """Give the mean error by which epochs are compared; by default, the last loss."""
        *_, last = self.losses(*batch)
        return last


_L = TypeVar("_L", bound=Learner)
_M = TypeVar("_M", bound=torch.nn.Module)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """How long and where to train.

    Parameters
    ----------
    epochs, batch_size
        Passes over the training samples, and samples in a step.
    anneal
        Whether learning rates fall to zero along a half cosine.
    device
        A torch device; by default a GPU, if there is one.
    checkpoint
        A file that is written after each epoch, and from which the same call resumes.
    """

    epochs: int
    batch_size: int = 32
    anneal: bool = True
    device: str | None = None
    checkpoint: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name in "epochs", "batch_size":
            if not isinstance(value := getattr(self, name), int | np.integer) or value < 1:
                raise XskyError(f"{name}={value!r} must be a whole number, 1 or more.")


@dataclass(frozen=True)
class Trained(Generic[_L]):
    """A learner at its best epoch, and each epoch's training loss and validation error."""

    learner: _L
    history: list[tuple[float, float]]


def train(
    build: Callable[[], _L],
    batches: Batches,
    *,
    training: NDArray[np.int64],
    validation: NDArray[np.int64],
    budget: Budget,
    seed: int = 0,
    data_token: str = "",
) -> Trained[_L]:
    """Train a learner, keeping the epoch that does best on the validation samples.

    Each epoch is seeded afresh, so on a CPU a resumed run ends bit for bit as an unbroken one.
    Progress is shown on a terminal. The caller's random state is left alone.

    Parameters
    ----------
    build
        Makes the untrained learner.
    batches
        Reads samples, which therefore need not all be in memory.
    training, validation
        Positions of samples. A repeated one is drawn that many times in an epoch.
    budget
        How long and where to train.
    seed
        For the first weights, the order of samples, dropout and augmentation.
    data_token
        Identifies the data, so that a checkpoint of other data is refused.
    """
    device = choose_device(budget.device)
    run = repr((data_token, len(training), seed, budget.epochs, budget.batch_size, budget.anneal))

    def tensors(samples: NDArray[np.int64], rng: Any) -> Iterator[list[torch.Tensor]]:
        for chosen in np.array_split(samples, -(-len(samples) // budget.batch_size)):
            yield [torch.as_tensor(array, device=device) for array in batches(chosen, rng)]

    with torch.random.fork_rng([device] if device.type == "cuda" else []), _progress() as progress:
        torch.manual_seed(seed)
        state = _State(build().to(device))
        learner, optimisers = state.learner, state.optimisers
        if budget.checkpoint and Path(budget.checkpoint).expanduser().exists():
            state.resume(budget.checkpoint, run)
        rates = [(group, group["lr"]) for each in optimisers for group in each.param_groups]
        bar = progress.add_task("Training", total=budget.epochs, completed=len(state.history))

        for epoch in range(len(state.history), budget.epochs):
            rng = np.random.default_rng([seed, epoch])
            torch.manual_seed(int(rng.integers(2**63)))
            for group, rate in rates if budget.anneal else ():
                group["lr"] = rate * (1 + float(np.cos(np.pi * epoch / budget.epochs))) / 2
            loss = _learn(learner, optimisers, tensors(rng.permutation(training), rng))
            error = _validate(learner, tensors(validation, None))
            if not np.isfinite(loss):
                raise XskyError(
                    f"The training loss became {loss} in epoch {epoch + 1}. "
                    "Look for missing or extreme values among the inputs and labels."
                )
            if not any(earlier <= error for _, earlier in state.history):
                state.best = weights(learner)
            state.history.append((loss, error))
            if budget.checkpoint:
                state.save(budget.checkpoint, run)
            progress.update(bar, advance=1, description=f"Training: validation error {error:.3g}")
    return Trained(restore(learner, state.best), state.history)


def choose_device(name: str | None) -> torch.device:
    """Give the named device, or else a GPU if there is one."""
    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (AssertionError, RuntimeError) as error:
        raise XskyError(f"device={name!r} cannot be used ({error}). Give device='cpu'.") from None


def weights(network: torch.nn.Module) -> Arrays:
    """Copy a network's state into arrays for a model file."""
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


def restore(network: _M, arrays: Arrays) -> _M:
    """Load what `weights` gave, and make the network ready to predict."""
    network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    return network.eval()


def predict(network: torch.nn.Module, inputs: NDArray[Any], batch_size: int = 16) -> NDArray[Any]:
    """Run a network over `inputs`, on the device that it is on."""
    if threading.current_thread() is not threading.main_thread():
        torch.set_num_threads(1)  # Dask runs one such thread on each core already
    device = next(network.parameters()).device
    with torch.inference_mode():  # per thread, so it cannot be set once for a worker
        outputs = [
            network(torch.tensor(inputs[start : start + batch_size], device=device)).cpu()
            for start in range(0, len(inputs), batch_size)
        ]
    return torch.cat(outputs).numpy()


def _learn(
    learner: Learner,
    optimisers: Sequence[torch.optim.Optimizer],
    batches: Iterator[list[torch.Tensor]],
) -> float:
    """Train for one epoch, and give the mean of the last optimiser's loss."""
    learner.train()
    losses = []
    for batch in batches:
        for optimiser, loss in zip(optimisers, learner.losses(*batch), strict=True):
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def _validate(learner: Learner, batches: Iterator[list[torch.Tensor]]) -> float:
    learner.eval()
    with torch.no_grad():
        errors, sizes = zip(*((float(learner.error(*b)), len(b[0])) for b in batches), strict=True)
    return float(np.nan_to_num(np.average(errors, weights=sizes), nan=np.inf))


def _progress() -> Progress:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    shown = console.is_terminal or console.is_jupyter
    return Progress(*columns, console=console, transient=True, disable=not shown)


class _State(Generic[_L]):
    """All that a checkpoint holds."""

    def __init__(self, learner: _L) -> None:
        self.learner, self.optimisers = learner, learner.optimisers()
        self.best: Arrays = {}
        self.history: list[tuple[float, float]] = []

    def save(self, path: str | os.PathLike[str], run: str) -> None:
        arrays = prefixed("latest", weights(self.learner)) | prefixed("best", self.best)
        for number, optimiser in enumerate(self.optimisers):
            for parameter, moments in optimiser.state_dict()["state"].items():
                copied = {name: value.cpu().numpy() for name, value in moments.items()}
                arrays |= prefixed(f"optimiser.{number}.{parameter}", copied)
        write_arrays(path, arrays, {"run": self._identity(run), "history": self.history})

    def resume(self, path: str | os.PathLike[str], run: str) -> None:
        arrays, description = read_arrays(path)
        if description.get("run") != self._identity(run):
            cause = "it is not a checkpoint of this network, data, seed and budget"
            raise FileError(path, cause, "Repeat the first call, or name another checkpoint.")
        restore(self.learner, part("latest", arrays))
        for number, optimiser in enumerate(self.optimisers):
            moments: dict[int, dict[str, torch.Tensor]] = {}
            for key, array in part(f"optimiser.{number}", arrays).items():
                parameter, name = key.split(".", 1)
                moments.setdefault(int(parameter), {})[name] = torch.tensor(array)
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.best = part("best", arrays)
        self.history = [tuple(epoch) for epoch in description["history"]]

    def _identity(self, run: str) -> str:
        size = sum(parameter.numel() for parameter in self.learner.parameters())
        return f"{type(self.learner).__name__} {size} {run}"
