"""Repeatable weights in the layouts of FAZE's and ST-ED's authors, and inputs."""

import zlib

import numpy as np
import torch


def tensor(name, *shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    return torch.tensor(
        values / np.prod(shape[1:]) ** 0.5 / (1 if shape[1:] else 10), dtype=torch.float32
    )


def weights(shapes):
    return {key: tensor(key, *shape) for key, shape in shapes.items()}


def encoder_shapes(blocks):
    shapes = {
        "encoder.initial.conv1.weight": (64, 3, 3, 3),
        "encoder.initial.conv2.weight": (128, 64, 3, 3),
    }
    for i in range(1, blocks + 1):
        shapes |= {
            f"encoder.block{i}.compo{j + 1}.conv.weight": (32, 128 * i + 32 * j, 3, 3)
            for j in range(4)
        }
        if i < blocks:
            shapes[f"encoder.trans{i}.composite.conv.weight"] = (128 * (i + 1), 128 * (i + 1), 1, 1)
    return shapes


def linear_shapes(**layers):
    return {
        f"{name}.{kind}": shape[:axes]
        for name, shape in layers.items()
        for kind, axes in (("weight", 2), ("bias", 1))
    }


def decoder_shapes(maps, blocks):
    shapes = {}
    for i in range(blocks):
        shapes |= {
            f"decoder.block{i + 1}.compo{j + 1}.conv.weight": (maps + 128 * i + 32 * j, 32, 3, 3)
            for j in range(4)
        }
        if i:
            shapes[f"decoder.trans{i}.conv.weight"] = (maps + 128 * i, maps + 128 * i, 3, 3)
    for number, shape in enumerate([(maps + 128 * blocks, 128), (128, 64), (3, 64)], 1):
        shapes[f"decoder.last.conv{number}.weight"] = (*shape, 3, 3)
    return shapes


def dted():
    heads = linear_shapes(fc_enc=(118, 640), fc_dec=(512, 118), gaze1=(64, 6), gaze2=(3, 64))
    return weights(encoder_shapes(4) | heads | decoder_shapes(32, 4))


def sted_encoder():
    heads = linear_shapes(
        encoder_fc_pseudo_labels1=(96, 3072),
        encoder_fc_pseudo_labels2=(12, 96),
        encoder_fc_embeddings1=(3072, 3072),
        encoder_fc_embeddings2=(1344, 3072),
    )
    return weights(encoder_shapes(5) | heads)


IMAGES = torch.nn.functional.interpolate(
    tensor("images", 2, 3, 16, 64) * 20, (64, 256), mode="bilinear"
)
OWN = torch.tensor([[0.1, -0.25, 0.2, 0.05], [-0.3, 0.15, -0.1, 0.3]])
WANTED = torch.tensor([[-0.2, 0.3, 0.0, -0.2], [0.25, -0.1, 0.3, 0.1]])
