"""Builds a site without drawing it, and reads its pages."""

from html.parser import HTMLParser

from support import store

from tfspeedup.features.site.build import write_pages
from tfspeedup.features.site.contents import read_contents


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.targets, self.ids, self._parts = [], [], []
        self.feed(path.read_text())
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.targets += [value for name, value in attributes if name in ("href", "src", "srcset")]
        self.ids += [value for name, value in attributes if name == "id"]
        if tag in ("td", "th"):
            self._parts.append(" ")

    def handle_data(self, data):
        self._parts.append(data)


def pages_of(folder, *records, targets=()):
    """With an empty file for each figure."""
    contents = read_contents(store(folder / "results", *records), targets)
    plots = []
    write_pages(contents, folder / "site", plots.append)
    for plot in plots:
        for path in plot.paths:
            path.touch()
    return folder / "site"
