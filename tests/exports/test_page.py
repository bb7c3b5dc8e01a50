"""The exported page in Chromium and Firefox, which can reach nothing but the test's own servers."""

import contextlib
import functools
import http.server
import io
import os
import shutil
import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from jaxgan.display import pictures
from jaxgan.exports.web.page import LITERT_JS_VERSION
from jaxgan.sampling.morphing import between
from tests import runs
from tests.exports import firefox
from tests.exports.conftest import NAMES

CDN = "https://cdn.jsdelivr.net/npm/"
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
pytestmark = pytest.mark.skipif(
    not (shutil.which("chromium") and os.environ.get("JAXGAN_TEST_NODE_MODULES")),
    reason="needs chromium on the PATH, and JAXGAN_TEST_NODE_MODULES to name a node_modules "
    f"with @litertjs/core@{LITERT_JS_VERSION}",
)


class Handler(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")  # As a CDN does.
        self.send_header("Cache-Control", "no-store")  # A test rewrites a file within a second.
        super().end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog), dialog.dismiss()))
        yield page
    assert errors == []


@pytest.fixture
def publish(litert_export, tmp_path):
    """Serves an export's two files, and returns their address and the model.

    The runtime is "beside" the page, on a second server that stands in for the "cdn", or "absent".
    """
    modules = os.path.abspath(os.environ["JAXGAN_TEST_NODE_MODULES"])
    site, cdn = tmp_path / "site", tmp_path / "cdn"

    def publish(name, runtime="beside"):
        folder, model = litert_export(name)
        site.mkdir()
        shutil.copy(folder / "model.tflite", site)
        html = (folder / "index.html").read_text()
        assert html.count("https://") == html.count(CDN) == 1
        (site / "index.html").write_text(html.replace(CDN, cdn_address))
        if runtime == "beside":
            (site / "node_modules").symlink_to(modules)
        if runtime == "cdn":
            (cdn / "@litertjs").mkdir(parents=True)
            for package in ("@litertjs/core", "@litertjs/wasm-utils"):
                (cdn / f"{package}@{LITERT_JS_VERSION}").symlink_to(f"{modules}/{package}")
        return f"{address}site/", model

    with serving(tmp_path) as address, serving(cdn) as cdn_address:
        yield publish


def settle(page):
    page.wait_for_selector('main[aria-busy="false"]')


def saved(page, as_drawn=True):
    """The name and the picture that Save gives."""
    settle(page)
    if as_drawn:
        page.select_option("#size", index=0)
    with page.expect_download() as download:
        page.click("#save")
    with Image.open(download.value.path()) as picture:
        picture.verify()  # Checks every checksum.
    return download.value.suggested_filename, Image.open(download.value.path())


def assert_shows(picture, wanted):
    """Rounding may move a few values by one level."""
    assert np.ptp(wanted) > 30
    difference = np.abs(np.atleast_3d(picture).astype(int) - wanted)
    assert np.atleast_3d(picture).shape == wanted.shape
    assert difference.max() <= 1 and difference.mean() < 0.01


def sampled(model, seed, *label):
    latents = model.latents(seed, label)
    return pictures.to_uint8(model.generate(latents.values, latents.labels))[0]


def test_the_controls_give_the_pictures_of_the_command(page, publish, litert_export, tmp_path):
    address, model = publish("residual")
    folder, _ = litert_export("residual")
    assert runs.run_command("sample", folder, "--seeds=7", "--out", tmp_path / "seed7.png") == 0
    page.goto(address)
    page.fill("[name=seed]", "7")
    name, picture = saved(page)
    assert name == "seed0007-1-_facts_é_b_.png" and picture.text == {"seed": "7", "class": NAMES[1]}
    assert_shows(picture, np.asarray(Image.open(tmp_path / "seed7.png")))

    page.select_option("[name=class]", label=NAMES[2])
    page.fill("[name=seed]", str(2**32 - 1))
    assert_shows(saved(page)[1], sampled(model, 2**32 - 1, 2))
    page.locator("#gallery button").first.click()
    assert_shows(saved(page)[1], sampled(model, 2**32 - 8, 2))

    page.get_by_text("Random").first.click()
    seed = int(page.input_value("[name=seed]"))
    page.reload()  # The address keeps the choice.
    assert_shows(saved(page)[1], sampled(model, seed, 2))

    for wrong in ("-1", "1.5", "", str(2**32)):
        page.fill("[name=seed]", wrong)
        expect(page.get_by_role("alert")).to_contain_text("a whole number from 0 to 4294967295")
        page.fill("[name=seed]", "3")
        expect(page.get_by_role("alert")).to_be_hidden()

    settle(page)
    assert page.locator("[name=class] option").all_text_contents()[1:] == NAMES
    page.select_option("[name=class]", index=1)
    expect(page.locator("#caption")).to_have_text(f"Seed 3 ({NAMES[0]})")


def test_the_morph_follows_the_films(page, publish):
    address, model = publish("residual")
    page.goto(f"{address}#seed=5&class=2&to_seed=9&morph=0.3")
    z = between(*(model.latents(seed).values for seed in (5, 9)), np.float32([0.3]))
    name, picture = saved(page)
    assert name == "seed0005-2-連衣裙-seed0009-2-連衣裙-30.png"
    assert_shows(picture, pictures.to_uint8(model.generate(z, [2]))[0])

    page.select_option("[name=to_class]", label=NAMES[0])
    assert_shows(saved(page)[1], sampled(model, 9, 0))
    page.fill("[name=morph]", "0.3")
    faded = 0.7 * model.generate(z, [2]) + 0.3 * model.generate(z, [0])
    assert_shows(saved(page)[1], pictures.to_uint8(faded)[0])

    page.click("#play")
    expect(page.locator("#caption")).not_to_contain_text("30%")
    page.get_by_text("Pause").click()
    settle(page)
    assert f"morph={page.input_value('[name=morph]')}" in page.url


def test_each_finished_choice_is_an_entry_in_the_history(page, publish):
    address, _ = publish("residual")
    page.goto(address)
    settle(page)
    page.locator("[name=seed]").press_sequentially("12")  # It stays in focus.
    page.wait_for_url("**#seed=120&*")
    page.get_by_text("Next seeds").click()
    expect(page.locator("#gallery button").first).to_have_text("128")
    page.select_option("[name=class]", index=1)
    for caption in (f"Seed 128 ({NAMES[2]})", f"Seed 120 ({NAMES[0]})", f"Seed 0 ({NAMES[0]})"):
        page.go_back()
        expect(page.locator("#caption")).to_have_text(caption)
    expect(page.get_by_text("Previous seeds")).to_be_disabled()
    page.go_forward()
    expect(page.locator("[name=seed]")).to_have_value("120")


def test_wrong_values_are_said_and_stop_only_what_needs_them(page, publish):
    address, model = publish("residual")
    for wrong in ("seed=abc", "seed=-5", "seed=", "class=99", "morph=7"):
        page.goto(f"{address}#{wrong}")
        expect(page.get_by_role("alert")).to_contain_text(wrong)
        expect(page.locator("#caption")).to_have_text(f"Seed 0 ({NAMES[0]})")
    page.goto(f"{address}#seed=4&morph=0.")
    expect(page.locator("#caption")).to_have_text(f"Seed 4 ({NAMES[1]})")

    page.fill("[name=to_seed]", "")
    expect(page.locator("#save")).to_be_disabled()
    page.fill("[name=seed]", "5")
    assert_shows(saved(page)[1], sampled(model, 5))
    page.fill("[name=to_seed]", "9")  # Its class is the one above, not its own remainder.
    assert_shows(saved(page)[1], sampled(model, 9, 2))
    page.evaluate("play(), pause()")
    assert float(page.get_by_label("How far").input_value()) < 0.5


def test_save_enlarges_by_default(page, publish):
    address, model = publish("biggan")
    page.goto(f"{address}#seed=3")
    picture = saved(page, as_drawn=False)[1]
    wanted = Image.fromarray(sampled(model, 3)).resize((384, 512), Image.Resampling.BILINEAR)
    seen = [pictures.on_white(np.asarray(each)).astype(int) for each in (picture, wanted)]
    assert picture.mode == "RGBA" and np.abs(seen[0] - seen[1]).mean() < 1


@pytest.mark.parametrize("screen", [(375, 553), (1366, 650)])
def test_the_picture_and_its_note_stay_in_sight(page, publish, screen):
    page.set_viewport_size(dict(zip(("width", "height"), screen, strict=True)))
    page.goto(publish("residual")[0])
    settle(page)
    for control in ["[name=morph]", "#play", "#gallery button >> nth=7"][
        : 3 if screen[0] < 500 else 2
    ]:
        page.click(control)
        expect(page.locator("#picture")).to_be_in_viewport(ratio=0.99)
    page.fill("[name=seed]", "-1")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") <= screen[0]


@pytest.mark.skipif(not firefox.is_installed(), reason="needs firefox-esr and geckodriver")
def test_firefox_draws_the_same_and_keeps_a_history(publish, tmp_path):
    address, model = publish("biggan")
    picture = """return fetch(document.querySelector('#picture img').src)
        .then((response) => response.bytes()).then((bytes) => [...bytes])"""
    caption = "return document.querySelector('[aria-busy=false] #caption')?.textContent"
    with firefox.opened(f"{address}#seed=12&class=2", tmp_path) as tab:
        tab.wait_for(caption, f"Seed 12 ({NAMES[2]})")
        assert_shows(Image.open(io.BytesIO(bytes(tab.run(picture)))), sampled(model, 12, 2))
        tab.click("#next")
        tab.wait_for(caption, f"Seed 20 ({NAMES[2]})")
        tab.command("back", {})
        tab.wait_for(caption, f"Seed 12 ({NAMES[2]})")


@pytest.mark.parametrize("name", ["plain", "biggan", "stylegan2", "r3gan"])
def test_other_generators_keep_their_pixels(page, publish, name):
    address, model = publish(name, "cdn" if name == "plain" else "beside")
    page.goto(f"{address}#seed=12&class=99")
    assert_shows(saved(page)[1], sampled(model, 12))
    if name == "stylegan2":  # So that the page has had something to clip.
        assert np.abs(model.generate(model.latents(12).values, [0])).max() > 1.1
    height, width, _ = model.task.image_shape
    box = page.locator("#picture img").bounding_box()
    assert box["width"] / box["height"] == pytest.approx(width / height, rel=0.01)
    assert page.is_visible("[name=class]") == bool(model.class_names)


def test_a_page_that_cannot_load_says_what_to_do(page, publish, tmp_path):
    def advice(address):
        page.goto(address)
        page.wait_for_selector("#problem")
        assert page.is_hidden("main") and page.is_hidden("#loading")
        return page.text_content("#problem")

    address, _ = publish("plain", "absent")
    site = tmp_path / "site"
    assert "python3 -m http.server" in advice((site / "index.html").as_uri())
    assert f"npm install --prefix . @litertjs/core@{LITERT_JS_VERSION}" in advice(address)
    assert "reload" in page.inner_text("#problem") and "npm" not in page.inner_text("#problem")
    (site / "node_modules").symlink_to(os.path.abspath(os.environ["JAXGAN_TEST_NODE_MODULES"]))
    (site / "model.tflite").write_bytes((site / "model.tflite").read_bytes()[:5000])
    assert "model.tflite is damaged" in advice(address)
    (site / "model.tflite").unlink()
    assert "Put it in the same folder" in advice(address)
