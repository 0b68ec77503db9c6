"""Library releases as asv history. This package is the only code that touches asv's internals."""


def setup() -> None:
    """asv calls this when asv.conf.json lists ".gemmbench.asv_plugin" under "plugins"."""
    from gemmbench.asv_plugin import hooks

    hooks.install()
