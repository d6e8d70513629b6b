"""Real frames, normalized by the papers' formulas and stored as each release stores them."""

from dataclasses import dataclass
from itertools import islice

import cv2
import h5py
import numpy as np
import pytest
from PIL import Image

from gazeprep import Camera, GazeError, Strip, StripFile, preprocess, strip_from_image
from gazeprep.angles import label_errors
from gazeprep.media.entries import Entry
from gazeprep.media.video import video_frames

XGAZE_CENTRE, MPII_CENTRE = (0.356, 23.703, -5.546), (0, 22.865, 0)
GAZEHUB = "Face Left Right Origin WhichEye 3DGaze 3DHead 2DGaze 2DHead Rmat Smat GazeOrigin"
EYEDIAP = "Face Left Right metapath 3DGaze 3DHead 2DGaze 2DHead Rvec Svec GazeOrigin"


@pytest.fixture(scope="module")
def real(shared):
    """Frames with their strips. The targets are made up, on a screen below the camera."""
    data, rng = shared / "data", np.random.default_rng(0)
    photos = [data / "mpiifacegaze/p00/day01/0087.jpg", *sorted(data.glob("london/*/n*.jpg"))[::3]]
    images = [np.array(Image.open(path)) for path in photos]
    video = video_frames(Entry.at(data / "webcam/reading.mp4"))
    images += [pixels() for pixels in islice(video, 0, 60, 10)]
    cameras = [Camera(1000, 1000, image.shape[1] / 2, image.shape[0] / 2) for image in images]
    return [
        (image, strip_from_image(image, camera, np.append(rng.uniform([-200, 0], 200), -10)))
        for image, camera in zip(images, cameras, strict=True)
    ]


@dataclass
class Face:
    """Zhang et al. 2018, with nothing of ours but the pose."""

    bgr: np.ndarray
    gaze: np.ndarray
    head: np.ndarray
    zoom: float

    @classmethod
    def of(cls, image, strip: Strip, centre, side):
        rotation = strip.view.pose.rotation
        centre = rotation @ centre + strip.view.pose.translation
        down = np.cross(centre, rotation[:, 0])
        turn = np.array([v / np.linalg.norm(v) for v in (np.cross(down, centre), down, centre)])
        zoom = 600 * 224 / side / np.linalg.norm(centre)
        lens = np.array([[960, 0, side / 2], [0, 960, side / 2], [0, 0, 1]])
        warp = lens @ np.diag([1, 1, zoom]) @ turn @ np.linalg.inv(strip.camera.matrix)
        bgr = cv2.warpPerspective(image, warp, (side, side))[..., ::-1]
        return cls(bgr, turn @ (strip.target - centre), turn @ rotation, zoom)

    @property
    def angles(self):
        (x, y, z), back = self.gaze / np.linalg.norm(self.gaze), self.head[:, 2]
        return [np.arcsin(-y), np.arctan2(-x, -z), np.arcsin(back[1]), np.arctan2(*back[::2])]


def write_xgaze(root, real, side=224):
    faces = [Face.of(*pair, XGAZE_CENTRE, side) for pair in real]
    (root / "train").mkdir(parents=True)
    with h5py.File(root / "train/subject0000.h5", "w") as file:
        patches = [face.bgr for face in faces]
        file.create_dataset(
            "face_patch", data=patches, chunks=(1, side, side, 3), compression="lzf"
        )
        file["face_gaze"], file["face_head_pose"] = np.hsplit(
            np.array([f.angles for f in faces]), 2
        )
    return "xgaze"


def write_xgaze_448(root, real):
    return write_xgaze(root, real, 448)


def write_mat(path, planes, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("Data/data", (len(labels), 3, 448, 448), "f4", chunks=(2, 1, 448, 448))
        file["Data/data"][: len(planes)] = planes
        file["Data/label"] = np.pad(np.float32(labels), [(0, 0), (0, 12)])


def write_mpiifacegaze(root, real):
    faces = [Face.of(*pair, MPII_CENTRE, 448) for pair in real]
    planes = np.array([face.bgr.transpose(2, 0, 1) for face in faces])
    write_mat(root / "MPIIFaceGaze_normalizad/p00.mat", planes, [face.angles for face in faces])
    return "mpiigaze"


def write_tables(root, table, header, rows):
    """Each row has its picture's place, the picture, and the fields of its line."""
    lines = [header]
    for path, bgr, *fields in rows:
        (root / "Image" / path).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / "Image" / path), bgr)
        lines.append(" ".join(",".join(map(str, np.ravel(field))) for field in fields))
    (root / "Label").mkdir()
    (root / "Label" / table).write_text("\r\n".join([*lines, "", ""]), "utf-8-sig")
    return "gazehub"


def write_gazehub_mpiifacegaze(root, real):
    rows = []
    for row, pair in enumerate(real):
        face, name = Face.of(*pair, MPII_CENTRE, 224), f"p00/face/{row}.jpg"
        side, eye = [(1, "left"), (-1, "right")][row % 2]
        gaze, scale = face.gaze * [side, 1, face.zoom], [1, 1, face.zoom]
        head = cv2.Rodrigues(np.diag(scale) @ face.head)[0]
        fields = (eye, gaze / np.linalg.norm(gaze), head, "-", "-", "-", scale, "-")
        rows.append((name, face.bgr[:, ::side], name.replace("/", "\\"), "-", "-", "-", *fields))
    return write_tables(root, "p00.label", GAZEHUB, rows)


def write_gazehub_eyediap(root, real):
    faces = {f"p1/face/{n}.jpg": Face.of(*pair, (0, 15, 10), 224) for n, pair in enumerate(real)}
    rows = [
        (name, face.bgr, name, *"---", face.gaze, *"----", [1, 1, face.zoom], "-")
        for name, face in faces.items()
    ]
    return write_tables(root, "p1.label", EYEDIAP, rows)


def write_gazehub_xgaze(root, real):
    faces = {f"subject0000/{n}.jpg": Face.of(*p, XGAZE_CENTRE, 224) for n, p in enumerate(real)}
    rows = [
        (f"train/{name}", face.bgr, name, face.angles[:2], face.angles[2:], *"----")
        for name, face in faces.items()
    ]
    header = "face gaze head origin cam_index frame_index normmat"
    return write_tables(root, "train.label", header, rows)


def differences(root, real, write, **options):
    """The kept rows, their gaze and head errors in degrees, and their mean grey difference."""
    kind = write(root / "raw", real)
    strips = StripFile(preprocess(kind, root / "raw", root / "a.h5", workers=1, **options).output)
    names = [name.decode().removesuffix(".jpg") for name in strips.column("file_name")]
    rows = [int(name.replace("#", "/").rpartition("/")[2]) for name in names]
    direct = [real[row][1] for row in rows]
    labels = strips.labels(), np.array([strip.labels for strip in direct])
    errors, bias = label_errors(*labels), np.degrees(np.subtract(*labels).mean(0))
    grey = np.abs(strips.pixels().astype(int) - [strip.pixels for strip in direct]).mean()
    print(f"\n{len(rows)} of {len(real)}: mean {errors.mean(0)}, most {errors.max(0)}, grey {grey}")
    print(f"Each of the four labels is higher by {bias}")
    return rows, errors, grey


@pytest.mark.parametrize(
    "write",
    [
        *(write_xgaze, write_xgaze_448, write_mpiifacegaze),
        *(write_gazehub_mpiifacegaze, write_gazehub_eyediap, write_gazehub_xgaze),
    ],
)
def test_strips_from_normalized_faces_agree_with_strips_from_frames(real, tmp_path, write):
    rows, errors, grey = differences(tmp_path, real, write)
    # The reader does not know where EYEDIAP's faces are aimed, which here is 13 mm from its idea.
    assert errors[:, 0].max() < (1.5 if write is write_gazehub_eyediap else 1)
    assert len(rows) == len(real) and errors[:, 1].mean() < 5 and grey < 12


@pytest.mark.parametrize(
    ("write", "step"), [(write_xgaze, 1), (write_gazehub_xgaze, 1), (write_gazehub_mpiifacegaze, 2)]
)
def test_a_releases_own_poses(real, tmp_path, write, step):
    """GazeHub's mirrored rows have none."""
    rows, errors, grey = differences(tmp_path, real, write, landmarker="dataset")
    assert rows == list(range(0, len(real), step)) and errors[:, 0].max() < 1 and grey < 3
    assert errors[:, 1].max() < (0.01 if step == 2 else 3)


def test_xgazes_test_subjects_have_no_gaze_and_a_cut_file_costs_one_subject(real, tmp_path):
    write_xgaze(root := tmp_path / "raw", real[:2])
    whole = (root / "train/subject0000.h5").read_bytes()
    (root / "train/subject0001.h5").write_bytes(whole[:5000])
    (root / "test").mkdir()
    (root / "test/subject0002.h5").write_bytes(whole)
    with h5py.File(root / "test/subject0002.h5", "r+") as file:
        del file["face_gaze"]
    done = preprocess("xgaze", root, tmp_path / "a.h5", landmarker="dataset", workers=1)
    assert (done.kept, done.without_gaze, done.skipped) == (4, 2, {"unreadable file": 1})
    assert StripFile(done.output).subject_attributes("subject0002")["part"] == "test"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"pixels": np.zeros(3)}, "no face_patch"),
        ({"face_patch": np.zeros((1, 256, 256, 3), "u1")}, "camera is not known"),
        ({"face_gaze": np.zeros((1, 3))}, "a pitch and a yaw"),
        ({"face_gaze": [[10, -20]]}, "in radians"),
    ],
)
def test_an_unknown_xgaze_layout_is_refused(tmp_path, columns, message):
    with h5py.File(tmp_path / "subject0000.h5", "w") as file:
        face = {"face_patch": np.zeros((1, 224, 224, 3), "u1")} if "face_gaze" in columns else {}
        file.update(face | columns)
    with pytest.raises(GazeError, match=message):
        preprocess("xgaze", tmp_path, tmp_path / "a.h5")


def test_mpiifacegaze_with_other_signs_is_refused(tmp_path):
    write_mat(tmp_path / "p00.mat", np.zeros((1, 3, 448, 448)), [[0.15, 0, 0, 0]] * 100)
    with pytest.raises(GazeError, match="order or signs are not known"):
        preprocess("mpiigaze", tmp_path, tmp_path / "a.h5")


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("Face Left Right Origin 3DGaze 2DGaze", "", "not faces from a known camera"),  # Gaze360
        (GAZEHUB, "- - - left 0,0,-1 0,0,0 - - - 1,1,1", "11 fields"),
        (GAZEHUB, "- - - both 0,0,-1 0,0,0 - - - 1,1,1 -", "neither left nor right"),
        (GAZEHUB, "- - - left 0,0,-1 0,0,0 - - - 1,1,1 -", "112x112, and the release's 224x224"),
    ],
)
def test_an_unknown_gazehub_layout_is_refused(tmp_path, header, row, message):
    picture = np.zeros((112, 112, 3), np.uint8)
    write_tables(tmp_path, "p00.label", header, [("p00/1.jpg", picture, "p00/1.jpg", row)])
    with pytest.raises(GazeError, match=message):
        preprocess("gazehub", tmp_path, tmp_path / "a.h5")


def test_gazehubs_people_are_known_as_their_datasets(prepared):
    assert StripFile(prepared("gazehub")).subject_attributes("p00")["dataset"] == "mpiigaze"
