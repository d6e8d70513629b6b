"""The studio in Chromium. All tests share one server, and one browser with two users."""

import base64
import http.client
import io
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import h5py
import numpy as np
import psutil
import pytest
from conftest import chromium
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright
from portraits import near_the_eyes, photo, scene
from skimage.data import astronaut

import cudaghr
from cudaghr.inference.studio.sources import Photo, Strip
from gazeprep import GazeError, StripFile
from gazeprep.media.entries import MAX_FILE_BYTES
from gazeprep.store.strip_format import Flag
from gazeprep.synth.datasets import render_strips
from gazeprep.synth.scene import DAYLIGHT

expect.set_options(timeout=60_000)
WOMAN = astronaut()[:256, 96:352]
SHUT_ROW = 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    (folder / "scratch").mkdir()
    (folder / "data").mkdir()
    render_strips(folder / "data/MPIIGaze.h5", DAYLIGHT, people=2, frames=3, seed=0, workers=1)
    with h5py.File(folder / "data/MPIIGaze.h5", "r+") as file:
        for group in file.values():
            group["flags"] = np.uint8(Flag.BLINK * (np.arange(3) == SHUT_ROW))
    (exif := Image.Exif())[ExifTags.Base.Artist] = "SECRET"
    pictures = {
        "woman.png": WOMAN,
        "woman.jpg": WOMAN,
        "two.png": np.hstack([WOMAN, WOMAN[:, ::-1]]),
        "rendered.png": photo(),
        "aside.png": photo(np.radians([10, 30, 0, 30])),
        "shut.png": photo(eyes_closed=True),
        "wall.png": np.zeros((99, 99, 3), np.uint8),
    }
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / name, exif=exif)
    for name in ("notes.txt", "broken.jpg", "talk.mp4", "<b>bold.png"):
        (folder / name).write_text("words")
    with (folder / "huge.png").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    return folder


@pytest.fixture(scope="module")
def studio(folder):
    """It is given no model and no file. Once stopped, it must have left nothing behind."""
    line = [sys.executable, "-m", "gaze_cli", "studio", "--port", "0"]
    settings = os.environ | {"TMPDIR": str(folder / "scratch")}
    server = psutil.Popen(line, stdout=subprocess.PIPE, text=True, env=settings, cwd=folder)
    try:
        address = server.stdout.readline().split()[1]
        yield SimpleNamespace(process=server, address=address, host=urlsplit(address).netloc)
        server.send_signal(signal.SIGTERM)
        server.wait(30)
        assert not list(folder.glob("scratch/gaze-*"))
    finally:
        if server.poll() is None:
            server.kill()
        server.communicate()


class User:
    def __init__(self, browser, folder):
        self.page, self.folder = browser.new_context().new_page(), folder
        self.hosts, self.errors = set(), []
        self.page.on("request", lambda request: self.hosts.add(urlsplit(request.url).netloc))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.problem, self.note = self.page.get_by_role("alert"), self.page.get_by_role("status")

    def visit(self, address):
        self.page.goto(address)
        expect(self.note).to_contain_text("r000, row 0")
        return self.settled()

    def settled(self):
        expect(self.note).not_to_contain_text("Reading")
        expect(self.page.locator("#pictures")).to_have_attribute("aria-busy", "false")
        return self

    def choose(self, name):
        with self.page.expect_file_chooser() as chooser:
            self.press("Choose a photo")
        chooser.value.set_files(self.folder / name)
        return self.settled()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def control(self, name, role="spinbutton"):
        return self.page.get_by_role(role, name=name, exact=True)

    def angle(self, name):
        return int(self.control(name).input_value())

    def turn(self, name, degrees):
        """Toward zero, where every model has room."""
        start = self.angle(name)
        self.control(name).fill(str(start + (-degrees if start > 0 else degrees)))

    def drag(self, name, across, down):
        box = self.control(name, "slider").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        self.page.mouse.move(x + across * box["width"], y + down * box["height"], steps=3)
        self.page.mouse.up()

    def sees(self, name="After"):
        source = self.settled().page.get_by_alt_text(name, exact=True).get_attribute("src")
        return np.array(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1]))))

    def download(self):
        with self.page.expect_download() as download:
            self.press("Download")
        self.saved_as, self.saved = download.value.suggested_filename, Path(download.value.path())
        return np.array(Image.open(self.saved))


@pytest.fixture(scope="module")
def users(folder):
    path, *flags = chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield User(browser, folder), User(browser, folder)
        browser.close()


@pytest.fixture
def user(users, studio):
    yield users[0].visit(studio.address)
    users[0].page.unroute_all()
    errors, users[0].errors = users[0].errors, []
    assert not errors and users[0].hosts - {""} == {studio.host}


def differ(first, second):
    return first.shape == second.shape and np.abs(first - second.astype(int)).max() > 20


def same(first, second):
    return np.array_equal(first, second)


def irises(close_up):
    """The mean (x, y) of the darkest pixels of each eye, with the brows left out."""
    height, width, _ = close_up.shape
    eyes = np.hsplit(close_up[height // 3 : -height // 4, width // 8 : -width // 8].mean(2), 2)
    return np.mean([np.argwhere(eye < np.percentile(eye, 3)).mean(0)[::-1] for eye in eyes], 0)


def test_two_browsers_each_download_their_own_photo(user, users, studio):
    other = users[1].visit(studio.address)
    user.choose("woman.png").turn("Gaze yaw", 15)
    other.choose("rendered.png").turn("Gaze yaw", 15)
    mine, theirs = user.download(), other.download()
    assert same(mine, user.sees()) and differ(mine, WOMAN)
    assert same(theirs, other.sees()) and differ(theirs, photo())
    assert same(theirs[~near_the_eyes(scene())], photo()[~near_the_eyes(scene())])
    for _ in range(4):  # The server keeps only so many pictures.
        other.visit(studio.address)
    with user.page.expect_request("**/photo?*"):
        assert same(user.download(), mine)


def test_the_download_follows_each_edit_and_each_new_photo(user):
    user.choose("woman.png").turn("Gaze yaw", 15)
    first = user.download()
    assert user.saved_as == "woman-redirected.png" and b"SECRET" not in user.saved.read_bytes()
    user.turn("Gaze pitch", 10)
    second = user.download()  # At once, without waiting for After.
    assert differ(first, second) and same(second, user.sees())
    assert same(user.choose("rendered.png").download(), photo())


def test_opening_or_tabbing_past_any_control_keeps_the_photo_and_the_edit(user):
    user.choose("two.png").turn("Gaze yaw", 15)
    edited, angle = user.sees(), user.angle("Gaze yaw")
    for menu in ("#face", "#subject"):
        user.page.locator(menu).click()
        user.page.keyboard.press("Escape")
    user.page.locator("#subject").select_option("r001")
    user.page.locator("#choose").focus()
    for _ in range(18):
        user.page.keyboard.press("Tab")
    assert user.angle("Gaze yaw") == angle
    assert same(user.sees(), edited) and same(user.download(), edited)


def test_reset_gives_exactly_the_input(user, folder):
    original = np.array(Image.open(folder / "woman.jpg"))
    before = user.choose("woman.jpg").sees("Before")
    assert not differ(before, original) and same(user.sees(), before)
    start = user.angle("Gaze yaw")
    user.turn("Gaze yaw", 15)
    assert differ(user.sees(), before)
    user.press("Reset")
    assert user.angle("Gaze yaw") == start and same(user.sees(), before)
    assert same(user.download(), before)
    assert same(user.sees("Eyes after"), user.sees("Eyes before"))


def test_a_bad_file_names_a_next_step_and_the_next_photo_is_read(user):
    user.choose("woman.png").turn("Gaze yaw", 15)
    edited = user.sees()
    for name, words in {
        "notes.txt": ["not a photo", "Choose another photo"],
        "broken.jpg": ["not a JPEG", "Choose another photo"],
        "<b>bold.png": ["<b>bold.png", "Choose another photo"],
        "talk.mp4": ["is a video", "gaze redirect"],
        "huge.png": ["256 MB", "Choose a smaller"],
        "wall.png": ["no face", "Choose another photo"],
    }.items():
        user.choose(name)
        for part in words:
            expect(user.problem).to_contain_text(part)
    assert same(user.download(), edited)
    user.choose("wall.png")  # The same file again is not ignored either.
    expect(user.problem).to_contain_text("no face")
    assert same(user.choose("rendered.png").sees(), photo())
    expect(user.problem).to_be_empty()


def test_a_shut_eye_or_a_lost_server_names_a_next_step(user):
    user.page.get_by_label("Row").fill(str(SHUT_ROW))
    for show in (lambda: user.press("Show strip"), lambda: user.choose("shut.png")):
        show()
        expect(user.settled().note).to_contain_text("shut eye, which cannot be turned. Choose")
        expect(user.control("Gaze yaw", "slider")).to_be_disabled()
    user.choose("woman.png").page.route("**/preview", lambda route: route.abort())
    user.turn("Gaze yaw", 15)
    expect(user.problem).to_contain_text("Run `gaze studio` again")
    user.page.unroute_all()
    assert differ(saved := user.download(), WOMAN) and same(saved, user.sees())


def test_an_empty_or_wrong_box_says_what_to_type(user):
    user.choose("woman.png").turn("Gaze yaw", 15)
    edited, angle, box = user.sees(), user.angle("Gaze yaw"), user.control("Gaze yaw")
    for typed in ("", "-"):
        box.fill("")
        box.press_sequentially(typed)
        box.press("Tab")
        expect(user.problem).to_contain_text(f"Gaze yaw is {angle}. Type a whole number from")
        assert user.angle("Gaze yaw") == angle and same(user.sees(), edited)
    for typed in ("", "3", "-1", "0.5"):
        user.page.get_by_label("Row").fill(typed)
        user.press("Show strip")
        expect(user.problem).to_have_text("Type a row from 0 to 2 for r000.")
    assert same(user.download(), edited)
    box.fill("500")
    box.press("Enter")
    assert user.angle("Gaze yaw") == int(box.get_attribute("max"))


def test_each_face_has_a_number_and_keeps_its_own_edit(user):
    left, right = np.hsplit(user.choose("two.png").sees(), 2)
    assert same(left, WOMAN) and same(right, WOMAN[:, ::-1])
    picture = user.page.get_by_alt_text("Before", exact=True).bounding_box()
    for number, nose in enumerate((128, 384)):
        marker = user.control(f"Face {number}", "button").first
        expect(marker).to_have_text(str(number))
        box = marker.bounding_box()
        assert 0 < picture["x"] + picture["width"] * nose / 512 - box["x"] < box["width"]

    user.turn("Gaze yaw", 15)
    angle, first = user.angle("Gaze yaw"), np.hsplit(user.sees(), 2)
    assert differ(first[0], left) and same(first[1], right)
    user.press("Face 1")
    assert same(user.sees("Eyes after"), user.sees("Eyes before"))
    user.turn("Gaze pitch", 15)
    both = np.hsplit(user.download(), 2)
    assert same(both[0], first[0]) and differ(both[1], right)
    user.page.locator("#face").select_option("0")
    assert user.angle("Gaze yaw") == angle
    user.press("Reset this face")
    assert same(user.sees(), np.hstack([left, both[1]]))
    user.press("Reset")
    assert same(user.sees(), np.hstack([left, right]))
    user.press("Everyone looks at the camera")
    for number in (0, 1):
        user.press(f"Face {number}")
        assert user.angle("Gaze pitch") == user.angle("Gaze yaw") == 0


def test_a_head_pose_reaches_after_and_the_download(user, folder):
    strip = StripFile(folder / "data/MPIIGaze.h5").read("r000", 0)[0]
    assert same(user.sees(), strip)
    user.turn("Head yaw", 15)
    model, head = cudaghr.load("starter"), np.radians([0, user.angle("Head yaw")])
    head[0] = model.estimate(strip[None])[1][0, 0]
    assert differ(user.sees(), strip) and same(user.download(), user.sees())
    assert np.abs(user.sees() - model.redirect(strip[None], head=head)[0].astype(int)).mean() < 0.5
    user.press("Reset")
    assert same(user.download(), strip)

    user.choose("two.png").page.get_by_text("Head pose (").click()
    user.turn("Head yaw", 15)
    expect(user.note).to_contain_text("only the eye strip. Press Reset")
    assert differ(user.sees("Eyes after"), user.sees("Eyes before"))
    assert same(user.download()[:64], user.sees("Eyes after")) and len(user.sees()) == 2 * 64


def test_the_page_explains_itself_and_shows_the_eyes_close_up(user):
    expect(user.page.get_by_role("heading", name="gaze studio")).to_be_in_viewport()
    expect(user.page.get_by_text("Choose a photo of a face.")).to_be_in_viewport()
    expect(user.page.get_by_text("The model is starter.")).to_be_visible()
    user.choose("rendered.png").press("Look at the camera")
    assert user.angle("Gaze pitch") == user.angle("Gaze yaw") == 0
    assert differ(user.sees("Eyes after"), user.sees("Eyes before"))
    for name in ("Eyes before", "Eyes after"):
        expect(user.page.get_by_alt_text(name)).to_be_in_viewport(ratio=1)
    expect(user.control("Download", "button")).to_be_in_viewport()


@pytest.mark.parametrize(("name", "axis"), [("Gaze yaw", 0), ("Gaze pitch", 1)])
def test_the_eyes_move_the_way_that_a_slider_is_dragged(user, name, axis):
    before, start = irises(user.choose("woman.png").sees("Eyes before")), user.angle(name)
    for way in (-1, 1):  # Left or up, whose angles are positive, and then right or down.
        user.drag(name, *0.35 * way * np.eye(2)[axis])
        assert way * (irises(user.sees("Eyes after")) - before)[axis] > 3
        assert way * (user.angle(name) - start) < 0


def test_the_sliders_stop_at_what_the_model_can_do(user):
    low, high = np.degrees(cudaghr.load("starter").card.trained_range)
    names = ("Gaze pitch", "Gaze yaw", "Head pitch", "Head yaw")
    user.choose("aside.png").page.get_by_text("Head pose (").click()
    start = np.array([user.angle(name) for name in names])
    assert (start + 25 > high).any(), "so that the trained range is what stops some slider"
    for key, limit, way in (("End", high, 1), ("Home", low, -1)):
        for at, name in enumerate(names):
            user.control(name, "slider").press(key)
            room = np.clip(way * (limit[at] - start[at]), 0, 25)
            assert room - 1 < way * (user.angle(name) - start[at]) <= room + 0.001
            turns = np.array([user.angle(name) for name in names]) - start
            assert np.linalg.norm(turns.reshape(2, 2), axis=1).max() <= 25
        expect(user.note).to_contain_text("no further. Move a slider back")
    user.press("Look at the camera")
    left_over = np.hypot(user.angle("Gaze pitch"), user.angle("Gaze yaw"))
    assert left_over == pytest.approx(max(0, np.hypot(*start[:2]) - 25), abs=1.5)


def test_it_serves_this_machine_only_and_keeps_no_upload_on_disk(user, studio, folder):
    user.choose("woman.png").download()
    assert not list(folder.glob("scratch/gaze-*"))
    assert {each.laddr.ip for each in studio.process.net_connections()} == {"127.0.0.1"}

    def answer(*request, **options):
        connection = http.client.HTTPConnection(studio.host)
        connection.request(*request, **options)
        return connection.getresponse()

    assert answer("GET", "/", headers={"Host": "elsewhere.invalid"}).status == 400
    assert "default-src 'self';" in answer("GET", "/").headers["Content-Security-Policy"]
    with (folder / "huge.png").open("rb") as huge:
        chunks = iter(lambda: huge.read(2**22), b"")
        assert answer("PUT", "/photo?name=huge.png", chunks).status == 413


def test_a_model_of_rendered_faces_points_to_starter(folder, shared):
    model = cudaghr.load(shared / "released/e65cc6b/models/demo.safetensors")
    with pytest.raises(GazeError, match=r"rendered faces only.*`starter`"):
        Photo(model, "woman.png", (folder / "woman.png").read_bytes())
    with pytest.raises(GazeError, match=r"rendered faces only.*`starter`"):
        Strip(model, StripFile(shared / "reference/faze/MPIIGaze.h5"), "p00", 0)


def test_python_needs_no_model_and_a_taken_port_names_a_next_step(studio, folder, monkeypatch):
    monkeypatch.chdir(folder)
    with pytest.raises(GazeError, match="Give another, or 0"):
        cudaghr.studio(port=urlsplit(studio.address).port)
