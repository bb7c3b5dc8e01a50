"""The workdir's copy of data that came from a URL, whose server may fail or revise it."""

from etils import epath
from ml_collections import ConfigDict

from jaxgan.data.text import text_files
from jaxgan.io import download, files, storage


def urls(config: ConfigDict) -> list[str]:
    if config.task != "language":
        return []
    sources = [config.data.source, *filter(None, [config.data.eval_source])]
    return [url for source in sources for url in text_files.urls(source)]


def keep(workdir: epath.Path, urls: list[str]) -> None:
    for cached in map(download.cache_path, urls):
        if cached.exists() and not (copy := workdir / "downloads" / cached.name).exists():
            files.write_bytes(copy, cached.read_bytes())


def restore(workdir: epath.Path, urls: list[str]) -> None:
    """Puts the workdir's copies in this host's cache, so that nothing is downloaded again."""
    for cached in map(download.cache_path, urls):
        if (copy := workdir / "downloads" / cached.name).exists():
            content = storage.read(str(copy))
            if content != files.read_if_present(cached):
                files.write_bytes(cached, content)
