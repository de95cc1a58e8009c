"""The static site."""

from tfspeedup.report.site.build import build_site
from tfspeedup.report.site.server import site_server

__all__ = ["build_site", "site_server"]
