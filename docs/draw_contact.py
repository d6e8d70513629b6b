"""Draws contact.jpg, the README's picture: python docs/draw_contact.py"""

from pathlib import Path

import cv2
import numpy as np
import skimage.data
from PIL import Image

import cudaghr

SCALE, FACE = 3, np.s_[50:170, 165:285]
LOOKS = {
    "the photo": None,
    "--gaze 0,20": (0, 20),
    "--gaze 15,0": (15, 0),
    "--gaze -12,-15": (-12, -15),
}

model, photo = cudaghr.load("starter"), skimage.data.astronaut()
photo = cv2.resize(photo, None, fx=SCALE, fy=SCALE, interpolation=cv2.INTER_CUBIC)
face, tiles = tuple(slice(SCALE * s.start, SCALE * s.stop) for s in FACE), []
for caption, gaze in LOOKS.items():
    edited = photo if gaze is None else cudaghr.redirect_image(model, photo, np.radians(gaze))
    tile = cv2.copyMakeBorder(edited[face], 0, 36, 2, 2, cv2.BORDER_CONSTANT, value=(255,) * 3)
    tiles.append(cv2.putText(tile, caption, (8, len(tile) - 11), 0, 0.7, (0, 0, 0), 1, cv2.LINE_AA))
Image.fromarray(np.hstack(tiles)).save(Path(__file__).with_name("contact.jpg"), quality=90)
