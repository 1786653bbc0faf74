"""Saves the latest ranking of a workspace, as MLflow shows it in Chromium, to docs/images/leaderboard.png."""

import argparse
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

OUTPUT_PATH = Path(__file__).parents[1] / "images" / "leaderboard.png"
CHROMIUM_FLAGS = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
WIDTH_PIXELS, FRAME_HEIGHT_PIXELS, ROW_HEIGHT_PIXELS = 1366, 470, 32


def save_screenshot(url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": WIDTH_PIXELS, "height": 1200})
        page.goto(url, timeout=120_000)
        cells = page.locator('.ag-cell[col-id="tags.`rank`"]')
        cells.first.wait_for(timeout=120_000)
        height = FRAME_HEIGHT_PIXELS + ROW_HEIGHT_PIXELS * cells.count()
        page.set_viewport_size({"width": WIDTH_PIXELS, "height": height})
        page.wait_for_timeout(1000)  # The columns are animated.
        page.screenshot(path=OUTPUT_PATH)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "gaitbench", "ui", f"--port={port}", "--workspace", parser.parse_args().workspace]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                print(line, end="", file=sys.stderr)
                if line.startswith("http://"):
                    return save_screenshot(line.strip())
        finally:
            server.terminate()
    sys.exit(1)


if __name__ == "__main__":
    main()
