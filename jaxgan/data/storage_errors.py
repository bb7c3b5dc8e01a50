"""Plain words for the ways in which Cloud Storage refuses.

TensorFlow, gcsfs and TensorStore each raise their own types, but all quote the service's reply,
so errors are known by their text and none of those libraries is imported.
"""

import re
from collections.abc import Iterator

from jaxgan.errors import UserError

_FROM_STORAGE = re.compile(r"gs://|storage\.googleapis|storage/v1|storage\.(objects|buckets)\.|gcs")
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
_UNAVAILABLE = re.compile(r"All \d+ retry attempts failed")
_READING = ("storage.objects.get", "storage.objects.list")


def explain(error: BaseException) -> UserError | None:
    """The cause and the cure, if `error` comes from a bucket's refusal."""
    if isinstance(error, UserError):
        return None
    text = "\n".join(f"{type(each).__module__}.{each!r} {each}" for each in _causes(error))
    if not _FROM_STORAGE.search(text):
        return None
    bucket = f"gs://{match[1]}" if (match := _BUCKET.search(text)) else "gs://BUCKET"
    if _NO_CREDENTIALS.search(text):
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
        return UserError(
            f"Cloud Storage kept failing to answer for {bucket}. "
            "Check the network, then run the same command again."
        )
    return None


def _missing_role(text: str, bucket: str) -> UserError:
    permission = match[0] if (match := _PERMISSION.search(text)) else ""
    account = match[1] if (match := _ACCOUNT.search(text)) else ""
    if permission.startswith("storage.buckets."):
        role = "roles/storage.legacyBucketReader"
    elif permission in _READING or (not permission and "when reading" in text):
        role = "roles/storage.objectViewer"
    else:
        role = "roles/storage.objectAdmin"
    kind = "user" if account and not account.endswith(".gserviceaccount.com") else "serviceAccount"
    return UserError(
        f"{account or 'This account'} lacks {permission or 'permission'} on {bucket}. "
        f"It needs {role}:\n  gcloud storage buckets add-iam-policy-binding {bucket} "
        f"--member={kind}:{account or 'ACCOUNT'} --role={role}"
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
