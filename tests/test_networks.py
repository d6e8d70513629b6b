"""Our restructured layers against PyTorch's plain ones."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from cudaghr.data.augmentation import JITTER_DICE, augmented, jittered
from cudaghr.models.estimator import Estimator, EstimatorNetworkConfig
from cudaghr.models.methods.cudaghr import CudaGhr, Discriminators, GazeEncoder
from cudaghr.models.methods.cudaghr_generator import CudaGhrNetworkConfig
from cudaghr.nn.geometry import angular_error, rotation_matrices
from cudaghr.nn.kernels.norm import instance_norm
from cudaghr.nn.kernels.rotation import VolumeRotation
from cudaghr.nn.layers import UpsampledConv
from cudaghr.training.methods.cudaghr import CudaGhrConfig
from gazeprep import VirtualCamera


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def assert_same_with_gradients(ours, plain, inputs):
    torch.testing.assert_close(ours, plain)
    pull = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, pull) for out in (ours, plain)))


def test_parameter_counts_are_the_authors():
    redirector, critics = CudaGhr(CudaGhrNetworkConfig()), Discriminators(CudaGhrNetworkConfig())
    counts = {
        redirector.appearance: 2_256_592,
        redirector.gaze: 42,
        # Their file also holds an unused weight for the constant, and a second norm in each block.
        redirector.generator: 7_781_027 - 32_768 - 2 * (256 + 128 + 256 + 64 + 32),
        critics.source: 2_763_841,
        critics.latent: 1_825,
        Estimator(EstimatorNetworkConfig()): 23_516_228,
    }
    for network, count in counts.items():
        assert sum(parameter.numel() for parameter in network.parameters()) == count


@pytest.mark.parametrize(("before", "after"), [(1, 0), (0.01, 1), (1, 0.2)])
@pytest.mark.parametrize("space", [(4, 6), (2, 3, 4)])
def test_instance_norm(before, after, space):
    inputs = features, scale, shift, added = (
        random(2, 5, *space),
        random(2, 5),
        random(5),
        random(2, 5, *space),
    )
    ours = instance_norm(features, scale, shift, before=before, after=after, residual=added)
    spread = (..., *[None] * len(space))
    plain = F.instance_norm(F.leaky_relu(features, before)) * scale[spread] + shift[spread]
    assert_same_with_gradients(ours, F.leaky_relu(plain + added, after), inputs)


def test_instance_norm_survives_a_large_mean():
    features = 1000 + torch.randn(2, 3, 16, 16)
    torch.testing.assert_close(
        instance_norm(features), F.instance_norm(features.double()).float(), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("kind", "size", "space", "padding"),
    [(nn.Conv2d, 4, (3, 5), (1, 2) * 2), (nn.Conv3d, 3, (2, 3, 4), (1, 1) * 3)],
)
def test_upsampled_conv(kind, size, space, padding):
    conv, features = kind(3, 4, size).double(), random(2, 3, *space)
    plain = conv(F.pad(F.interpolate(features, scale_factor=2), padding))
    assert_same_with_gradients(UpsampledConv(conv)(features), plain, [features, conv.weight])


def test_volume_rotation():
    volumes, angles, which = (
        random(2, 3, 4, 2, 8),
        random(3, 2).detach() / 2,
        torch.tensor([1, 0, 1]),
    )
    grid = F.affine_grid(
        F.pad(rotation_matrices(angles), (0, 1)), (3, 3, 4, 2, 8), align_corners=False
    )
    plain = F.grid_sample(volumes[which], grid, align_corners=False)
    assert_same_with_gradients(VolumeRotation(4, 2, 8)(volumes, which, angles), plain, [volumes])


def test_the_gaze_encoder_passes_both_directions_for_every_seed():
    for seed in range(200):
        torch.manual_seed(seed)
        jacobian = torch.autograd.functional.jacobian(GazeEncoder(8), torch.rand(2) - 0.5)
        assert torch.linalg.svdvals(jacobian).min() > 1


def test_angular_error_is_exact_near_zero_and_has_a_gradient_at_it():
    angles = torch.tensor([[0, 0.3], [0.2, 0.1]], requires_grad=True)
    errors = angular_error(angles, torch.tensor([[1e-4, 0.3], [0.2, 0.1]]))
    assert errors.tolist() == pytest.approx([np.degrees(1e-4), 0], rel=1e-3)
    assert torch.autograd.grad(errors.sum(), angles)[0].isfinite().all()


def test_mirroring_augmentation_negates_both_yaws():
    images, labels = torch.rand(2, 3, 4, 8), torch.tensor([[1.0, 2, 3, 4]] * 2)
    dice = torch.tensor([[0, 0, 0, 0.5, 0.5, 0.5, 0.5], [1, 0, 0, 0.5, 0.5, 0.5, 0.5]])
    changed, new_labels = augmented(images, labels, dice, torch.ones(4, 8, 3))
    torch.testing.assert_close(changed, torch.stack([images[0].flip(2), images[1]]))
    assert new_labels.tolist() == [[1, -2, 3, -4], [1, 2, 3, 4]]


def test_the_papers_schedule():
    rates = [
        CudaGhrConfig().schedule.rate_at(step) for step in (0, 34_479, 34_480, 159_999, 160_000)
    ]
    assert rates == pytest.approx([5e-4, 5e-4, 4e-4, 5e-4 * 0.8**4, 5e-4])


@pytest.mark.parametrize("architecture", ["siamese", "siamese-plain"])
@pytest.mark.parametrize("size", [(64, 256), (36, 60), (45, 71)])
def test_a_siamese_network_negates_the_yaws_of_a_mirror_image(architecture, size):
    torch.manual_seed(0)
    config = EstimatorNetworkConfig(architecture=architecture, widths=(8,) * 4, depths=(1,) * 4)
    crop = VirtualCamera(focal=960, distance=600, width=size[1], height=size[0])
    network, images = Estimator(config, crop), torch.rand(3, 3, *size)
    plain, mirrored = network(images), network(images.flip(3))
    assert plain.std(0).min() > 1e-3
    torch.testing.assert_close(mirrored, plain * torch.tensor([1, -1, 1, -1]), atol=1e-4, rtol=0)


def test_jitter_moves_an_image_by_whole_shifts_and_nothing_at_its_middle_setting():
    grey = torch.rand(1, 1, 64, 256, generator=torch.Generator().manual_seed(0)) - 0.5
    dice, images = torch.full((1, JITTER_DICE), 0.5), grey.expand(-1, 3, -1, -1)
    torch.testing.assert_close(jittered(images, dice), grey, atol=1e-3, rtol=0)
    dice[0, :2] = torch.tensor([1, 0])
    moved = jittered(images, dice)[..., 3:, :-3]
    torch.testing.assert_close(moved, grey[..., :-3, 3:], atol=0.1, rtol=0)
