"""What every public function does around its work."""

import contextlib
import logging
from collections.abc import Iterator

from jaxgan import environment
from jaxgan.display import progress
from jaxgan.io import storage_errors


@contextlib.contextmanager
def public_call(quiet: bool) -> Iterator[None]:
    """Shows progress unless `quiet`, and turns a storage fault into a UserError."""
    environment.initialize()
    shown = contextlib.nullcontext() if quiet else progress.shown()
    with environment.root_logger_kept(), shown, storage_errors.explained():
        yield


@contextlib.contextmanager
def call_on_all_hosts(quiet: bool) -> Iterator[None]:
    """A `public_call` that every host of a slice makes. Only the first shows progress."""
    from jaxgan.training.cluster import hosts

    with public_call(quiet):
        hosts.join()
        if not (quiet or hosts.is_first()):
            logging.getLogger("jaxgan").setLevel(logging.ERROR)
        yield
