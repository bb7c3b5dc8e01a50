import concurrent.futures
import hashlib
import threading

import pytest

from jaxgan.errors import Unavailable, UserError
from jaxgan.io import download, files
from jaxgan.io.download import cached_download
from tests import offline

BODY = b"To be, or not to be.\n" * 100
SHA256 = hashlib.sha256(BODY).hexdigest()
ADVICE = "Bring your own."


def whole(handler):
    handler.send(BODY)


def cut_off(handler):
    handler.send(BODY[:50], Content_Length=len(BODY))


def cut_off_in_a_chunk(handler):
    handler.send(b"ff\r\nTo be", Transfer_Encoding="chunked")


def cached_files():
    return list(files.cache_folder("downloads").iterdir())


def test_a_file_is_fetched_once(server):
    server.answers = [whole]
    path = cached_download(server.url, sha256=SHA256.upper(), advice=ADVICE)
    assert path.read_bytes() == BODY
    assert path.name.endswith("100-0.txt")
    assert cached_download(server.url, advice=ADVICE) == path
    assert server.requests == 1


def test_urls_that_end_alike_are_cached_apart(server):
    server.answers = [whole, lambda handler: handler.send(b"other")]
    first = cached_download(server.url, advice=ADVICE)
    second = cached_download(server.url + "?edition=2", advice=ADVICE)
    assert (first.read_bytes(), second.read_bytes()) == (BODY, b"other")


def test_passing_faults_are_retried(server):
    server.answers = [lambda handler: handler.send(b"", status=503), cut_off, whole]
    assert cached_download(server.url, advice=ADVICE).read_bytes() == BODY


@pytest.mark.parametrize(
    ("answer", "sha256", "cause"),
    [
        (cut_off, "", "50 bytes read, 2050 more expected"),
        (cut_off_in_a_chunk, "", "IncompleteRead"),
        (lambda handler: handler.send(b""), "", "empty"),
        (lambda handler: handler.send(b"", status=404), "", "404 .*Not Found"),
        (lambda handler: handler.send(b"<p>Sign in", Content_Type="text/html"), "", "web page"),
        (whole, "0" * 64, f"SHA256 .* but got {SHA256}"),
    ],
)
def test_a_bad_download_is_explained_and_not_kept(server, answer, sha256, cause):
    server.answers = [answer]
    with pytest.raises(UserError, match=f"{cause}.*{ADVICE}"):
        cached_download(server.url, sha256=sha256, advice=ADVICE)
    assert server.requests == 1 + download.RETRIES
    assert not cached_files()


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (lambda handler: handler.send(b"", status=503), Unavailable),
        (cut_off, Unavailable),
        (lambda handler: handler.send(b"", status=404), UserError),
        (lambda handler: handler.send(b""), UserError),
    ],
)
def test_only_a_busy_server_or_a_broken_transfer_is_worth_another_run(server, answer, kind):
    server.answers = [answer]
    with pytest.raises(UserError) as error:
        cached_download(server.url, advice=ADVICE)
    assert error.type is kind


def test_a_silent_server_is_given_up_on(server, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    over = threading.Event()
    server.answers = [lambda _: over.wait()]
    try:
        with pytest.raises(UserError, match="timed out"):
            cached_download(server.url, advice=ADVICE)
    finally:
        over.set()


def test_being_offline_gives_the_advice(server):
    with pytest.raises(UserError, match=f"refused. {ADVICE}"):
        cached_download(f"http://{offline.NOWHERE}/a.txt", advice=ADVICE)


def test_a_damaged_copy_is_fetched_again(server):
    server.answers = [whole]
    cached_download(server.url, sha256=SHA256, advice=ADVICE).write_bytes(b"damaged")
    assert cached_download(server.url, sha256=SHA256, advice=ADVICE).read_bytes() == BODY


def test_downloads_that_overlap_all_get_the_whole_file(server):
    all_begun = threading.Barrier(3)

    def in_two_halves(handler):
        cut_off(handler)
        all_begun.wait(timeout=60)
        handler.wfile.write(BODY[50:])

    server.answers = [in_two_halves]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        got = pool.map(lambda url: cached_download(url, advice="").read_bytes(), [server.url] * 3)
        assert list(got) == [BODY] * 3
    assert len(cached_files()) == 1
