import re
import shutil
import subprocess
import sys

import pytest

import fls_gpu

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=OFFLINE)
        yield browser.new_context(viewport={"width": 1440, "height": 900})
        browser.close()


@pytest.fixture
def serve(archive):
    servers = []

    def start(port="0"):
        command = [sys.executable, "-m", "fls_gpu.cli", "label", archive, "--port", port]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return servers[-1], *re.search(
            r"(http://\S+:(\d+))", servers[-1].stdout.readline()
        ).groups()

    yield start
    for server in servers:
        server.kill()
        server.communicate()


def press(page, *keys):
    for key in keys:
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        page.keyboard.press(key)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def tiles(page):
    press(page)
    return page.eval_on_selector_all(".tile", "tiles => tiles.map(tile => +tile.dataset.id)")


def name_class(page, name):
    press(page, "n")
    page.keyboard.insert_text(name)
    press(page, "Enter")


def stored(archive):
    table = fls_gpu.read_segments(archive).dropna(subset="label")
    return dict(zip(table["segment_id"], table["label"], strict=True))


def test_a_whole_sitting(browser, serve, archive):
    server, url, port = serve()
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith((url, "data:")) or faults.append(r.url))
    page.goto(url)

    # Label a page, without an odd one and the tail.
    first = tiles(page)
    page.locator(".tile").nth(2).click()
    page.locator(".tile").nth(90).click(button="right")
    name_class(page, MARKUP)
    labels = dict.fromkeys(first[:2] + first[3:90], MARKUP)
    assert stored(archive) == labels
    expect(page.locator("#classes .name")).to_have_text(["background", MARKUP])
    assert page.title() == "shapes · fls label"

    # Undo brings the page back as it was left.
    press(page, "z")
    assert (stored(archive), tiles(page)) == ({}, first)
    press(page, "1")
    page.reload()
    expect(page.locator("#total")).to_have_text("89 of 520 labelled")

    # A second tab labels the other shape, and each tab undoes only its own work.
    other = browser.new_page()
    other.goto(url)
    press(other)
    other.locator("[name=range]").nth(first[0] % 2).fill("5")
    other.keyboard.press("Enter")
    second = tiles(other)
    assert {own % 2 for own in second} == {1 - first[0] % 2}
    name_class(other, "second")
    page.bring_to_front()
    expect(page.locator("#total")).to_have_text("189 of 520 labelled")
    press(page, "b", "z")
    labels |= dict.fromkeys(second, "second")
    assert stored(archive) == labels
    other.close()

    # A killed server saves nothing more, says so, and has lost nothing.
    server.kill()
    server.wait()
    press(page, "b")
    expect(page.locator("#toast")).to_contain_text("not saved")
    serve(port)
    page.reload()
    expect(page.locator("#total")).to_have_text("189 of 520 labelled")

    # The retrained model's suggestions take one key.
    expect(page.locator("#status")).to_contain_text("up to date")
    press(page, "s")
    names = {first[0] % 2: MARKUP, second[0] % 2: "second"}
    labels |= {own: names[own % 2] for own in tiles(page)}
    press(page, "Enter")
    assert stored(archive) == labels and len(labels) == 289

    # The frame view draws a box; then rename, mass label and audit.
    press(page, "f", "v")
    expect(page.locator("#profile")).to_contain_text("threshold")
    fan = page.locator("#fan").bounding_box()
    page.mouse.move(fan["x"] + fan["width"] / 2, fan["y"] + 80)
    page.mouse.down()
    page.mouse.move(fan["x"] + fan["width"] / 2 + 30, fan["y"] + 110)
    page.mouse.up()
    press(page, "2", "Escape", "Shift+Digit2")
    assert (fls_gpu.open_archive(archive).labels.read()["kind"] == "box").sum() == 1
    page.keyboard.insert_text("renamed")
    press(page, "Enter")
    expect(page.locator("#status")).to_contain_text("up to date")
    press(page, "m", "Home", "Enter")
    expect(page.locator("#audit")).to_contain_text("0 of 200 checked")
    while tiles(page):
        press(page, "Enter")
    expect(page.locator("#audit")).to_contain_text(
        "Precision 100.0% (95% interval 98.2% to 100.0%)"
    )
    names[second[0] % 2] = "renamed"
    assert stored(archive) == {own: names[own % 2] for own in stored(archive)}
    assert (len(stored(archive)), faults) == (520, [])
