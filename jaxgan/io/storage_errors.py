"""Plain words for the ways in which storage fails, and retries for transient faults.

TensorFlow, gcsfs and TensorStore each raise their own types, but all quote the reply of the service
or the system, so errors are known by their text and none of those libraries is imported.
"""

import contextlib
import errno
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from etils import epath

from jaxgan.errors import Unavailable, UserError

T = TypeVar("T")

_log = logging.getLogger(__name__)
_RETRIES = 3
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_READ_ONLY = (errno.EACCES, errno.EROFS, errno.ENOTDIR)

_FROM_STORAGE = re.compile(
    r"gs://|storage\.googleapis|storage/v1|storage\.(objects|buckets)\.|gcs"
    r"|libcurl code|http_response_code|retry attempts failed"
)
_BUCKET = re.compile(r"(?:gs://|/b/|\bb/|/buckets/)([a-z0-9][\w.-]*[a-z0-9])")
_PERMISSION = re.compile(r"storage\.(?:objects|buckets)\.\w+")
_ACCOUNT = re.compile(r"([\w.+-]+@[\w.-]+) does not have")
_NO_CREDENTIALS = re.compile(
    r"Anonymous caller|Invalid Credentials|UNAUTHENTICATED|UnauthenticatedError|invalid_grant"
    r"|DefaultCredentialsError|response code 401"
)
_NO_SCOPE = re.compile(r"scope\(s\) are not authorized|insufficient authentication scopes")
_DENIED = re.compile(r"PermissionDenied|PERMISSION_DENIED|Forbidden|does not have storage\.")
_NO_BUCKET = re.compile(r"bucket does not exist|bucket \S+ was not found|NoSuchBucket", re.I)
_UNAVAILABLE = re.compile(
    r"All \d+ retry attempts failed"  # TensorFlow and TensorStore.
    r"|Could(n't| not) resolve (host|proxy)"  # TensorFlow gives up on these at once.
    r"|libcurl code 23"  # Also on an error page that is longer than the bytes it asked for.
    r"|response code (408|429|5\d\d)"
    r"|HttpError\(.*, (408|429|5\d\d)\b|aiohttp\.client_exceptions|TimeoutError"  # gcsfs.
)
# TensorFlow says this of a folder whenever it could not ask, whatever the reason.
_SAID_TO_BE_MISSING = re.compile(
    r"Could not find directory (gs://.+)|(gs://.+) doesn't exist or not a directory"
)
_READING = ("storage.objects.get", "storage.objects.list")
_used_buckets: set[str] = set()


def note_use(path: epath.PathLike) -> None:
    """Records that a bucket has served this process, so that a later 401 is a missed token."""
    _used_buckets.update(re.findall(r"^gs://[^/]+", os.fspath(path)))


def explain(error: BaseException) -> UserError | None:
    """The cause and the cure, if `error` is a bucket's refusal, an outage or a full disk."""
    if isinstance(error, UserError):
        # The code that raised it may have taken an outage for a missing or damaged file.
        return outage(error.__cause__) if error.__cause__ else None
    text = "\n".join(f"{type(each).__module__}.{each!r} {each}" for each in causes(error))
    if reason := _quoted(_FULL, text):
        return UserError(
            f"The disk is full ({reason}). Make room, then run the same command again."
        )
    if match := _SAID_TO_BE_MISSING.search(str(error)):
        return _ask_again(match[1] or match[2])
    if "could not fully delete dir" in text:  # TensorFlow drops the cause, and says "denied".
        return unavailable("a bucket")
    return _from_bucket(text)


def outage(error: BaseException) -> Unavailable | None:
    """`error` in plain words, if it is a transient fault."""
    plain = error if isinstance(error, Unavailable) else explain(error)
    return plain if isinstance(plain, Unavailable) else None


def unavailable(place: epath.PathLike) -> Unavailable:
    return Unavailable(
        f"Cloud Storage kept failing to answer for {place}. "
        "Check the network, then run the same command again."
    )


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Replaces an error that `explain` knows with its UserError, and lets any other through."""
    try:
        yield
    except Exception as error:
        if plain := explain(error):
            raise plain from error
        raise


@contextlib.contextmanager
def writing(workdir: epath.Path) -> Iterator[None]:
    """Turns a full or read-only disk, met in the block, into a UserError that names `workdir`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if reason := _quoted(_FULL, str(error)):
            cure = "Make room, and the same command resumes."
        elif reason := _quoted(_READ_ONLY, str(error)):
            cure = "Choose a --workdir that you can write."
        else:
            raise
        raise UserError(
            f"Cannot write in {workdir}: {reason}. Any earlier checkpoints are whole. {cure}"
        ) from error


def retried(function: Callable[[], T]) -> T:
    """Calls `function` again after a pause, a few times, for as long as it meets an outage."""
    pause = float(os.environ.get("JAXGAN_RETRY_SECONDS") or 10)
    for _ in range(_RETRIES):
        try:
            return function()
        except Exception as error:
            if not (fault := outage(error)):
                raise
        cause = str(fault).partition(". ")[0]
        _log.warning("%s. Trying again in %g seconds.", cause, pause)
        time.sleep(pause)
    return function()


def _quoted(codes: tuple[int, ...], text: str) -> str:
    return next((words for words in map(os.strerror, codes) if words in text), "")


def _ask_again(folder: str) -> UserError | None:
    try:
        return unavailable(folder) if epath.Path(folder).stat().is_directory else None
    except FileNotFoundError:
        return None
    except Exception as error:
        return _from_bucket(f"{error!r} {error}")


def _from_bucket(text: str) -> UserError | None:
    if not _FROM_STORAGE.search(text):
        return None
    bucket = f"gs://{match[1]}" if (match := _BUCKET.search(text)) else "gs://BUCKET"
    if _NO_CREDENTIALS.search(text):
        if bucket in _used_buckets or (_used_buckets and not match):
            return Unavailable(
                f"The credentials for {bucket} worked, but could not be renewed. Run the same "
                "command again."
            )
        return UserError(
            f"Cloud Storage got no valid credentials for {bucket}. Run `gcloud auth "
            "application-default login`, or give the machine a service account."
        )
    if _NO_SCOPE.search(text):
        return UserError(
            f"This machine's access scopes do not allow that use of {bucket}. "
            "Create it with --scopes=https://www.googleapis.com/auth/cloud-platform."
        )
    if _NO_BUCKET.search(text):
        return UserError(
            f"The bucket {bucket} does not exist. Check its name, or run\n"
            f"  gcloud storage buckets create {bucket} --location=REGION"
        )
    if _DENIED.search(text):
        return _missing_role(text, bucket)
    if _UNAVAILABLE.search(text):
        return unavailable(bucket if match else "a bucket")
    return None


def _missing_role(text: str, bucket: str) -> UserError:
    permission = match[0] if (match := _PERMISSION.search(text)) else ""
    account = match[1] if (match := _ACCOUNT.search(text)) else ""
    reads = permission in _READING or (not permission and "when reading" in text)
    # Orbax reads the bucket's own settings, which objectAdmin does not allow.
    role = "roles/storage.objectViewer" if reads else "roles/storage.admin"
    kind = "user" if account and not account.endswith(".gserviceaccount.com") else "serviceAccount"
    return UserError(
        f"{account or 'This account'} lacks {permission or 'permission'} on {bucket}. "
        f"It needs {role}:\n  gcloud storage buckets add-iam-policy-binding {bucket} "
        f"--member={kind}:{account or 'ACCOUNT'} --role={role}"
    )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
