"""Fetching a file once into the local cache, and keeping it with the run that needs it."""

import contextlib
import contextvars
import hashlib
import logging
import pathlib
import re
import ssl
import sys
import urllib.parse
from collections.abc import Callable, Iterator
from typing import Any

import pooch
import requests
from etils import epath

from jaxgan.errors import Unavailable, UserError
from jaxgan.io import files, storage, storage_errors
from jaxgan.version import __version__

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30  # Of silence, not of the whole download.
RETRIES = 2


# The folder in which the job's workdir keeps downloads, and the files that it still lacks.
_kept = contextvars.ContextVar[tuple[epath.Path, dict[str, str]] | None]("kept", default=None)


@contextlib.contextmanager
def kept_in(workdir: epath.Path) -> Iterator[None]:
    """Within the block, the workdir's copies come first, since a server may fail or revise them."""
    token = _kept.set((workdir / "downloads", {}))
    try:
        yield
    finally:
        _kept.reset(token)


def keep_fetched() -> None:
    """Copies into the workdir what has been fetched within `kept_in`."""
    if kept := _kept.get():
        for name, path in kept[1].items():
            files.write_bytes(kept[0] / name, storage.read(path))


def kept_or_fetched(address: str, fetch: Callable[[], epath.PathLike]) -> epath.Path:
    """The workdir's copy of `address`, or else the file that `fetch` gives."""
    if not (kept := _kept.get()):
        return epath.Path(fetch())
    folder, fetched = kept
    if (name := _file_name(address)) not in fetched and (folder / name).exists():
        return folder / name
    return epath.Path(fetched.setdefault(name, str(fetch())))


def is_passing(status: int) -> bool:
    """Whether a server that gives this HTTP status may well give the file later."""
    return status >= 500 or status in (408, 429)


def cached_download(url: str, *, sha256: str = "", advice: str) -> epath.Path:
    """A copy of `url`, fetched if need be. `advice` says how to do without it."""
    return kept_or_fetched(url, lambda: _download(url, sha256, advice))


def _download(url: str, sha256: str, advice: str) -> pathlib.Path:
    """A file enters the cache by a rename, once it is whole and has the hash `sha256` (if given),
    so any number of processes may ask for it at once.
    """
    target = files.cache_folder("downloads") / _file_name(url)
    if not target.exists():
        logger.info("Downloading %s to %s", url, target)
    wants_page = urllib.parse.urlsplit(url).path.endswith((".html", ".htm"))
    statuses: list[int] = []

    def check(response: requests.Response, **_: Any) -> None:
        """Without a hash, pooch would cache a proxy's sign-in page, or nothing, as the file."""
        statuses.append(response.status_code)
        is_page = response.headers.get("Content-Type", "").startswith("text/html")
        if response.status_code == 200 and is_page and not (wants_page or sha256):
            raise ValueError("the server sent a web page instead of the file")
        if response.status_code == 200 and response.headers.get("Content-Length") == "0":
            raise ValueError("the server sent an empty file")

    downloader = pooch.HTTPDownloader(
        progressbar=logger.isEnabledFor(logging.INFO) and sys.stderr.isatty(),
        timeout=TIMEOUT_SECONDS,
        headers={"User-Agent": f"jaxgan/{__version__}"},
        hooks={"response": check},
        verify=ssl.get_default_verify_paths().cafile or True,  # It may hold a company's own.
    )
    hashes, urls = {target.name: sha256 or None}, {target.name: url}
    cache = pooch.Pooch(target.parent, "", hashes, urls, retry_if_failed=RETRIES)
    pooch.get_logger().disabled = True  # It would print each step, even in a quiet call.
    try:
        cache.fetch(target.name, downloader=downloader)
    except (OSError, ValueError) as error:
        # A server that is never reached may be out of this machine's reach for good.
        broke_off = 200 in statuses and isinstance(error, requests.RequestException)
        kind = Unavailable if broke_off or any(map(is_passing, statuses[-1:])) else UserError
        *_, cause = storage_errors.causes(error)
        raise kind(f"Cannot download {url}: {str(cause).rstrip('.')}. {advice}") from error
    return target


def _file_name(url: str) -> str:
    name = re.sub(r"[^\w.-]", "_", url.partition("?")[0].rpartition("/")[2], flags=re.ASCII)
    digest = hashlib.sha256(url.encode()).hexdigest()[:12]
    return f"{digest}-{name[-100:]}"
