"""The site: our page and findings.json, in front of asv's explorer."""

from gemmbench.report.site.folder import require_replaceable, write_site

__all__ = ["require_replaceable", "write_site"]
