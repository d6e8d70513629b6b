import http.client
import io
import os
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from conftest import chromium
from PIL import ExifTags, Image
from playwright.sync_api import expect, sync_playwright
from portraits import near_the_eyes, photo, scene

expect.set_options(timeout=60_000)


@pytest.fixture
def studio(trained, tmp_path):
    (tmp_path / "scratch").mkdir()
    line = [sys.executable, "-m", "gaze_cli", "studio", trained[1], trained[0], "--port", "0"]
    settings = {"TMPDIR": str(tmp_path / "scratch"), "GRADIO_SERVER_NAME": "0.0.0.0"}
    server = psutil.Popen(line, stdout=subprocess.PIPE, text=True, env=os.environ | settings)
    try:
        yield server, server.stdout.readline().split()[1]
    finally:
        if server.poll() is None:
            server.kill()
        server.communicate()


def test_upload_move_a_control_and_download(studio, tmp_path):
    server, address = studio
    (exif := Image.Exif())[ExifTags.Base.Artist] = "SECRET"
    Image.fromarray(photo()).save(tmp_path / "me.png", exif=exif)
    Image.new("RGB", (99, 99)).save(tmp_path / "wall.png")
    path, *flags = chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        page, asked = browser.new_page(), set()
        page.on("request", lambda request: asked.add(urlsplit(request.url).netloc))
        page.goto(address, wait_until="domcontentloaded")
        after = page.locator("#After img").last

        def shown():
            body = page.request.get(after.evaluate("image => image.src")).body()
            return np.array(Image.open(io.BytesIO(body)))

        expect(after).to_have_js_property("naturalWidth", 3 * 256)  # A strip of the file.
        page.locator("#photo input[type=file]").set_input_files(tmp_path / "me.png")
        expect(after).to_have_js_property("naturalWidth", photo().shape[1])
        for _ in range(120):  # An upload resets the controls, in its own time.
            page.get_by_label("number input for Gaze yaw").fill("-25")
            page.wait_for_timeout(1000)
            moved = np.abs(shown() - photo().astype(int)).max(2)
            if moved.sum() > 10_000:
                break
        assert moved.sum() > 10_000 and not moved[~near_the_eyes(scene())].any()

        page.get_by_role("button", name="Save at full size").click()
        with page.expect_download() as download:
            page.locator("#download a").first.click()
        assert np.array_equal(Image.open(download.value.path()), shown())
        assert b"SECRET" not in download.value.path().read_bytes()

        page.locator("#photo").get_by_label("Clear").click()
        page.locator("#photo input[type=file]").set_input_files(tmp_path / "wall.png")
        page.wait_for_function(
            "document.querySelector('#remark :is(input, textarea)').value.includes('no face')"
        )
        browser.close()

    assert asked - {""} == {urlsplit(address).netloc}
    assert {connection.laddr.ip for connection in server.net_connections()} == {"127.0.0.1"}
    renamed = http.client.HTTPConnection(urlsplit(address).netloc)
    renamed.request("GET", "/", headers={"Host": "elsewhere.invalid"})
    assert renamed.getresponse().status == 400
    assert list(tmp_path.glob("scratch/**/me.png"))
    server.send_signal(signal.SIGTERM)
    server.wait(30)
    assert not list(tmp_path.glob("scratch/**/*.png"))
