"""Fetching a file once into the local cache."""

import hashlib
import http.client
import logging
import pathlib
import re
import time
import urllib.error
import urllib.parse
import urllib.request

from jaxgan import files
from jaxgan.errors import Unavailable, UserError
from jaxgan.progress import progress_bar
from jaxgan.version import __version__

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30  # Of silence, not of the whole download.
PAUSES_SECONDS = (1.0, 3.0)  # Before each further attempt.
_CHUNK_BYTES = 1 << 20


class _WrongContentError(Exception):
    """The server answered in full, but not with the file. Asking again will not help."""


def cached_download(url: str, *, sha256: str = "", advice: str) -> pathlib.Path:
    """The local copy of `url`, fetched if need be. `advice` tells the user how to do without.

    A file enters the cache by a rename, once it is whole and has the hash `sha256` (if given), so
    any number of processes may ask for it at once.
    """
    target = cache_path(url)
    if target.exists() and (not sha256 or _sha256(target) == sha256.lower()):
        return target
    logger.info("Downloading %s to %s", url, target)
    pauses = list(PAUSES_SECONDS)
    while True:
        try:
            with files.replacing(target) as scratch:
                _fetch(url, pathlib.Path(scratch), sha256.lower())
            return target
        except (OSError, ValueError, http.client.HTTPException, _WrongContentError) as error:
            if not pauses or not _may_pass(error):
                # A server that is never reached may be out of this machine's reach for good.
                is_busy = isinstance(error, urllib.error.HTTPError) and _may_pass(error)
                kind = Unavailable if is_busy else UserError
                raise kind(f"Cannot download {url}: {_cause(error)}. {advice}") from error
            logger.info("The download failed: %s. Trying again.", _cause(error))
            time.sleep(pauses.pop(0))


def cache_path(url: str) -> pathlib.Path:
    name = re.sub(r"[^\w.-]", "_", url.partition("?")[0].rpartition("/")[2], flags=re.ASCII)
    digest = hashlib.sha256(url.encode()).hexdigest()[:12]
    return files.cache_folder("downloads") / f"{digest}-{name[-100:]}"


def _fetch(url: str, destination: pathlib.Path, sha256: str) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": f"jaxgan/{__version__}"})
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        # A sign-in page of a proxy or hotel network must not be cached as the file.
        wants_page = urllib.parse.urlsplit(url).path.endswith((".html", ".htm"))
        if response.headers.get_content_type() == "text/html" and not (wants_page or sha256):
            raise _WrongContentError("the server sent a web page instead of the file")
        promised = int(response.headers.get("Content-Length", 0))
        with (
            destination.open("wb") as file,
            progress_bar("Downloading", promised or None, "B", unit_scale=True) as bar,
        ):
            while chunk := response.read(_CHUNK_BYTES):
                bar.update(file.write(chunk))
            received = file.tell()
    if received < promised:
        raise ConnectionError(f"it was cut off after {received:,} of {promised:,} bytes")
    if not received:
        raise ConnectionError("the server sent an empty file")
    if sha256 and (found := _sha256(destination)) != sha256:
        raise _WrongContentError(f"its SHA-256 is {found}, but should be {sha256}")


def _sha256(path: pathlib.Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _may_pass(error: Exception) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code >= 500 or error.code in (408, 429)
    return not isinstance(error, ValueError | http.client.InvalidURL | _WrongContentError)


def _cause(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"the server answered {error.code} {error.reason}"
    if isinstance(error, http.client.IncompleteRead):
        return "it was cut off"
    reason = error.reason if isinstance(error, urllib.error.URLError) else error
    return getattr(reason, "strerror", None) or str(reason)
