"""Training ST-ED on pairs of strips of one person. In a joined batch, a comes before b.

ST-ED+PS takes half of its pairs from the target, with the task network's readings as labels.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from gazeprep.errors import GazeError

from ..config import VGG16, BaseRecipe, Config, EstimatorRecipe, Schedule
from ..geometry import label_errors
from ..images import tiled, to_images, to_pixels
from ..networks.discriminators import GENERATED, REAL, PatchDiscriminator, cross_entropy
from ..networks.estimators import Estimator
from ..networks.layers import frozen, placed
from ..networks.perceptual import squared_error
from ..networks.sted import FACTOR_OF_ANGLE, Sted, StedNetworks, labels_in, unlikeness
from ..presets import TINY_DENSENET, estimators_of, short_schedule, small_estimator
from ..training.lesson import Batch, Learner, Lesson, Update
from ..training.runtime import Runtime
from ..training.strips import SamePerson
from .method import Materials, Method

_COIN_STREAM = 2


class Weights(Config):
    pixels: NonNegativeFloat = 200
    labels: NonNegativeFloat = 5
    consistency: NonNegativeFloat = 2
    mixed_embeddings: NonNegativeFloat = 2
    mixed_angles: NonNegativeFloat = 2
    features: NonNegativeFloat = 200
    redirection: NonNegativeFloat = 2
    adversarial: NonNegativeFloat = 1


class StedRecipe(BaseRecipe):
    networks: StedNetworks = StedNetworks()
    weights: Weights = Weights()
    batch_size: PositiveInt = 20
    schedule: Schedule = Schedule(steps=206_865, rate=1e-3)
    adversarial_rise: PositiveInt = 20_000
    """Steps over which that loss reaches its weight."""
    discriminator_rate: NonNegativeFloat = 1
    loss_network: EstimatorRecipe = EstimatorRecipe(
        network=VGG16,
        # As many steps as the authors' 200 epochs of 50,000 strips.
        schedule=Schedule(
            steps=156_250, rate=1e-4, factor=0.5, every=50_000, beta2=0.95, weight_decay=0
        ),
        batch_size=64,
    )


class StedLesson(Lesson[None]):
    def __init__(
        self,
        recipe: StedRecipe,
        materials: Materials,
        loss_network: Estimator,
        target_pairs: int,
        runtime: Runtime,
    ) -> None:
        device, dtype = runtime.hardware.device, runtime.hardware.dtype
        self.schedule, self.batch_size = recipe.schedule, recipe.batch_size
        self._recipe, self._bundle, self._runtime = recipe, materials.bundle, runtime
        self._source, self._target = materials.source, materials.target
        self._source_pairs = SamePerson(
            self._source, self.batch_size - target_pairs, (recipe.seed, 0)
        )
        self._target_pairs = SamePerson(self._target, target_pairs, (recipe.seed, 1))
        self._network: Sted = placed(self._bundle.redirector, device)
        self._critic = placed(self._bundle.critics, device)
        self._loss_network = frozen(loss_network, device, dtype)
        if target_pairs:
            self._task = frozen(self._bundle.estimator, device, dtype)
        self.learners = {
            "critics": Learner(self._critic, recipe.discriminator_rate),
            "redirector": Learner(self._network),
        }
        self.state = nn.ModuleDict({"redirector": self._network, "critics": self._critic})
        self._fast_read = runtime.fast(lambda pixels: self._task(to_images(pixels, 1)))
        self._fast_draw = runtime.learning(self._network, self._draw)
        self._fast_critic_loss = runtime.learning(self._critic, self._critic_loss)
        self._fast_judged = runtime.fast(self._judged)

    def batch(self, step: int) -> dict[str, np.ndarray]:
        share = self._runtime.processes.share(self.batch_size)
        source, target = self._source_pairs.indices(step), self._target_pairs.indices(step)
        # The whole batch is the source's pairs and then the target's.
        places = np.arange(self.batch_size)[share] - source.shape[1]
        source, target = source[:, places[places < 0]], target[:, places[places >= 0]]
        pixels = [
            [*self._source.pixels(s), *self._target.pixels(t)]
            for s, t in zip(source, target, strict=True)
        ]
        coins = np.random.default_rng([self._recipe.seed, _COIN_STREAM, step]).random(
            (self.batch_size, 8)
        )
        weights = np.array([weight for _, weight in self._recipe.weights], np.float32)
        weights[-1] *= min(1, step / self._recipe.adversarial_rise)
        return {
            "pixels": np.array(pixels),
            "labels": self._source.labels[source],
            "moves": coins[share, FACTOR_OF_ANGLE] < 0.5,
            "weights": weights,
        }

    def mode(self, step: int, logged: bool) -> None:
        return None

    def step(self, batch: Batch, mode: None, update: Update) -> dict[str, Tensor]:
        pixels, labels = batch["pixels"], batch["labels"]
        if labels.shape[1] < pixels.shape[1]:
            with torch.no_grad():
                read = self._fast_read(pixels[:, labels.shape[1] :].flatten(0, 1))
            labels = torch.cat([labels, read.unflatten(0, (2, -1))], 1)
        images = to_images(pixels.flatten(0, 1), self._network.config.downscale)
        real = images.chunk(2)[1]
        drawn, own_losses = self._fast_draw(images, labels.flatten(0, 1), batch["moves"])
        critic_loss = self._fast_critic_loss(real, drawn.detach())
        update("critics", critic_loss)
        self._critic.requires_grad_(False)
        losses = torch.cat([own_losses, self._fast_judged(drawn, real)])
        self._critic.requires_grad_(True)
        update("redirector", (losses * batch["weights"]).sum())
        return dict(zip(Weights.model_fields, losses, strict=True)) | {"discriminator": critic_loss}

    def _draw(self, images: Tensor, labels: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
        """a with all of b's angles, and the losses that need no other network."""
        network = self._network
        angles, embeddings = network.encode(images)
        (start, end), first = angles.chunk(2), embeddings.chunk(2)[0]
        mixed_angles = torch.where(moves, end, start)
        moved = network.moved(
            first.repeat(2, 1), start.repeat(2, 1), torch.cat([end, mixed_angles])
        )
        drawn, mixed = network.decoder(moved).chunk(2)
        angles_again, embeddings_again = network.encode(mixed)
        losses = [
            F.l1_loss(drawn, images.chunk(2)[1]),
            _both(labels_in(angles), labels),
            unlikeness(*network.moved(embeddings, angles, torch.zeros_like(angles)).chunk(2)),
            unlikeness(moved.chunk(2)[1], embeddings_again),
            _both(labels_in(mixed_angles), labels_in(angles_again)),
        ]
        return drawn, torch.stack(losses)

    def _critic_loss(self, real: Tensor, drawn: Tensor) -> Tensor:
        # Two passes, because batch norm would otherwise mix them.
        return (
            cross_entropy(self._critic(real), REAL) + cross_entropy(self._critic(drawn), GENERATED)
        ) / 2

    def _judged(self, drawn: Tensor, real: Tensor) -> Tensor:
        """The feature, redirection and adversarial losses."""
        (read, taps), (wanted, real_taps) = (self._loss_network.tapped(x) for x in (drawn, real))
        features = torch.stack([squared_error(*pair) for pair in zip(taps, real_taps, strict=True)])
        return torch.stack(
            [features.sum(), _both(read, wanted), cross_entropy(self._critic(drawn), REAL)]
        )

    @torch.no_grad()
    def picture(self) -> np.ndarray:
        """Columns: a, a with b's gaze and head pose, b."""
        indices, device = self._source_pairs.samples(), self._runtime.hardware.device
        first, second = (self._source.pixels(some) for some in indices)
        wanted = torch.from_numpy(self._source.labels[indices[1], None]).to(device)
        codes = self._network.redirected(to_images(torch.from_numpy(first).to(device), 1), wanted)
        return tiled(
            np.stack([first, to_pixels(self._network.decoder(codes)).cpu().numpy(), second], 1)
        )

    def export(self, path: Path, steps: int) -> None:
        self._bundle.save(path, steps)


def _both(first: Tensor, second: Tensor) -> Tensor:
    """The mean gaze error plus the mean head error, in degrees."""
    return label_errors(first, second).mean(0).sum()


def _networks(settings: Mapping[str, Any]) -> dict[str, nn.Module]:
    config = StedNetworks(**settings)
    critic = PatchDiscriminator(config.discriminator_width, batch_norm=True)
    return {"redirector": Sted(config), "critics": critic}


def _prepare(
    recipe: StedRecipe, materials: Materials, pseudo_labels: bool = False
) -> Callable[[Runtime], Lesson]:
    if recipe.loss_network.network.architecture != "vgg":
        raise GazeError("ST-ED takes features from its loss network, which has to be a vgg.")
    if pseudo_labels and recipe.batch_size < 2:
        raise GazeError("sted-ps takes pairs from both domains, so batch_size must be at least 2.")
    loss_network = materials.trained("loss-net", recipe.loss_network)
    return partial(
        StedLesson, recipe, materials, loss_network, pseudo_labels * (recipe.batch_size // 2)
    )


_TINY_VGG = VGG16.model_copy(
    update={"widths": (8, 16, 32, 48), "depths": (2, 2, 1, 1), "downscale": 2}
)
METHOD = Method(
    presets={
        "paper": StedRecipe(**estimators_of("paper")),
        "tiny": StedRecipe(
            **estimators_of("tiny"),
            networks=StedNetworks(
                **TINY_DENSENET, blocks=4, appearance=32, columns=8, discriminator_width=8
            ),
            weights=Weights(features=20, redirection=0.5, mixed_angles=0.5, adversarial=0.2),
            batch_size=6,
            schedule=short_schedule(1800, 2e-3),
            adversarial_rise=500,
            discriminator_rate=1 / 4,
            loss_network=small_estimator(_TINY_VGG, steps=1200, seed=2, rate=2e-3),
        ),
    },
    networks=_networks,
    prepare=_prepare,
    uses_target=False,
)
WITH_PSEUDO_LABELS = replace(
    METHOD, prepare=partial(_prepare, pseudo_labels=True), uses_target=True
)
