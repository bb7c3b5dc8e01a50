"""Fetching a file once into the local cache."""

import hashlib
import logging
import pathlib
import re
import ssl
import sys
import urllib.parse
from typing import Any

import pooch
import requests

from jaxgan.errors import Unavailable, UserError
from jaxgan.io import files, storage_errors
from jaxgan.version import __version__

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30  # Of silence, not of the whole download.
RETRIES = 2


def cached_download(url: str, *, sha256: str = "", advice: str) -> pathlib.Path:
    """The local copy of `url`, fetched if need be. `advice` tells the user how to do without.

    A file enters the cache by a rename, once it is whole and has the hash `sha256` (if given), so
    any number of processes may ask for it at once.
    """
    target = cache_path(url)
    if not target.exists():
        logger.info("Downloading %s to %s", url, target)
    wants_page = urllib.parse.urlsplit(url).path.endswith((".html", ".htm"))

    def check(response: requests.Response, **_: Any) -> None:
        """Without a hash, pooch would cache a proxy's sign-in page, or nothing, as the file."""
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
        status = getattr(getattr(error, "response", None), "status_code", 0)
        kind = Unavailable if status >= 500 or status in (408, 429) else UserError
        *_, cause = storage_errors.causes(error)
        raise kind(f"Cannot download {url}: {str(cause).rstrip('.')}. {advice}") from error
    return target


def cache_path(url: str) -> pathlib.Path:
    name = re.sub(r"[^\w.-]", "_", url.partition("?")[0].rpartition("/")[2], flags=re.ASCII)
    digest = hashlib.sha256(url.encode()).hexdigest()[:12]
    return files.cache_folder("downloads") / f"{digest}-{name[-100:]}"
