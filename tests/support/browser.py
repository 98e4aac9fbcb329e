"""Drives the console in the system's Chromium."""

import shutil
from urllib.parse import urlencode

from support.daemon import ROOT

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
AXE = ROOT / "node_modules/axe-core/axe.min.js"
WIDE, NARROW = {"width": 1440, "height": 900}, {"width": 390, "height": 800}


def launch(playwright):
    chromium = shutil.which("chromium")
    assert chromium, "install Chromium: apt-get install chromium"
    return playwright.chromium.launch(executable_path=chromium, args=FLAGS)


class Console:
    """One tab. `errors` gathers what it logs as errors, and any request to another server."""

    def __init__(self, page, tersely):
        self.page, self.tersely, self.errors = page, tersely, []
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith((tersely.url, "data:")) or self.errors.append(sent.url))

    def sign_in(self):
        self.page.goto(self.tersely.run("console", "--print").stdout.strip())
        self.page.get_by_role("navigation").wait_for()
        return self.page

    def open(self, name, **query):
        self.page.goto(f"{self.tersely.url}/#/{name}?{urlencode(query)}")

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def fact(self, name, within=None):
        return (within or self.page).locator(f'dt:text-is("{name}") + dd')

    def tolerate(self, *texts):
        """Forgets the errors that a test has caused on purpose."""
        self.errors[:] = [error for error in self.errors if not any(text in error for text in texts)]

    def findings(self):
        """What axe holds against the page as it is, and whether it overflows sideways."""
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        violations = self.page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })")["violations"]
        found = [(each["id"], each["impact"], each["nodes"][0]["html"][:200]) for each in violations]
        is_too_wide = "[...document.querySelectorAll('html, main')].some((box) => box.scrollWidth > box.clientWidth)"
        return found + ["scrolls sideways"] * self.page.evaluate(is_too_wide)
