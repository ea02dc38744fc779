"""Screenshots of every page of a site: light and dark, at desktop and phone width.

.venv/bin/python tests/dashboard/screenshots.py SITE FOLDER [NAME=#/address ...]
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTHS = {"desktop": 1280, "phone": 390}
SETTLED = """() => document.querySelector('main').dataset.address === location.hash
    && !document.querySelector('.chart:not(.drawn)')"""


def visit(page, site, address):
    page.goto("about:blank")
    page.goto(f"{(site / 'index.html').resolve().as_uri()}{address}")
    page.wait_for_function(SETTLED)


def every_page(page, site):
    """Found as a reader would, by the links."""
    found = {name: f"#/{name}" for name in ("changes", "cases", "compare")} | {"overview": "#/"}
    for name, start, link in (
        ("commit", "overview", "a[href^='#/commit']"),
        ("case", "overview", "a[href^='#/case?']"),
        ("family", "overview", "a[href^='#/family']"),
        ("axis", "family", "a[href*='axis=']"),
    ):
        visit(page, site, found.get(start, "#/"))
        if page.locator(link).count():
            found[name] = page.locator(link).first.get_attribute("href")
    return found


def main(site, folder, *given):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.on("pageerror", lambda error: print(page.url, error))
        pages = dict(each.split("=", 1) for each in given) or every_page(page, Path(site))
        for name, address in pages.items():
            for device, width in WIDTHS.items():
                page.set_viewport_size({"width": width, "height": 800})
                for scheme in ("light", "dark"):
                    page.emulate_media(color_scheme=scheme)
                    visit(page, Path(site), address)
                    page.screenshot(path=f"{folder}/{name}-{device}-{scheme}.png", full_page=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else sys.exit(__doc__)
