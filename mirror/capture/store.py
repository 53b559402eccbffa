"""S3-compatible storage. Credentials, the region and the endpoint come from where Amazon's own tools look."""

import base64
import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from mirror.config.locations import Location, check_s3_installed, location
from mirror.errors import UsageError

_MAX_OBJECTS = 1_000_000  # under one prefix
_IN_MEMORY = 4 * 1024 * 1024  # bytes of a download; a larger one goes to a nameless temporary file
_TRIES = 3
_CONNECT, _SILENCE = 5, 30  # seconds
_ADVICE = {
    "NoCredentialsError": "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "EndpointConnectionError": "the store cannot be reached; check AWS_ENDPOINT_URL and AWS_DEFAULT_REGION",
}


class StoreError(UsageError):
    def __init__(self, where: Location, cause: str) -> None:
        super().__init__(f"{where}: {cause}")
        self.cause = cause


class Listed(NamedTuple):
    location: Location
    size: int
    tag: str
    modified: float


def parse(path: Path) -> Location:
    try:
        return location(path)
    except ValueError as error:
        raise UsageError(f"that is no bucket's URL: {error}") from None


class Store:
    """Threads may share it. It raises StoreError."""

    def __init__(self, first: Location, tries: int = _TRIES) -> None:
        check_s3_installed()
        import boto3
        from botocore.config import Config

        # Many stores refuse the trailing checksums that the client would send. `put` sends an MD5 instead.
        config = Config(
            connect_timeout=_CONNECT,
            read_timeout=_SILENCE,
            retries={"mode": "standard", "total_max_attempts": tries},
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with _explained(first):
            self._client = boto3.Session().client("s3", config=config)

    def list(self, where: Location) -> Iterator[Listed]:
        """The objects below this prefix, or else the one with this name."""
        below = list(self._with_prefix(where, (where / "").key))
        return iter(below) if below else (each for each in self._with_prefix(where, where.key, 1) if each[0] == where)

    def get(self, where: Location) -> IO[bytes]:
        """Whole, so that a broken connection never passes for a short file. Raises FileNotFoundError too."""
        for _ in range(_TRIES - 1):
            with contextlib.suppress(_Broken):
                return self._download(where)
        return self._download(where)

    def put(self, where: Location, content: IO[bytes]) -> None:
        content.seek(0)
        digest = hashlib.md5(usedforsecurity=False)
        while block := content.read(1 << 20):
            digest.update(block)
        content.seek(0)
        with _explained(where):
            checksum = base64.b64encode(digest.digest()).decode()
            self._client.put_object(Bucket=where.bucket, Key=where.key, Body=content, ContentMD5=checksum)

    def _with_prefix(self, where: Location, prefix: str, most: int = _MAX_OBJECTS + 1) -> Iterator[Listed]:
        with _explained(where):
            paginator = self._client.get_paginator("list_objects_v2")
            pages = paginator.paginate(Bucket=where.bucket, Prefix=prefix, PaginationConfig={"MaxItems": most})
            for number, each in enumerate(each for page in pages for each in page.get("Contents", ())):
                if number == _MAX_OBJECTS:
                    raise StoreError(where, f"it holds over {_MAX_OBJECTS:,} objects; name some days' folders")
                found = Location(where.bucket, each["Key"])
                yield Listed(found, each["Size"], each.get("ETag", ""), each["LastModified"].timestamp())

    def _download(self, where: Location) -> IO[bytes]:
        with _explained(where):
            try:
                body = self._client.get_object(Bucket=where.bucket, Key=where.key)["Body"]
            except self._client.exceptions.NoSuchKey:
                raise FileNotFoundError from None
        with contextlib.ExitStack() as stack, contextlib.closing(body), _explained(where, _Broken):
            file = stack.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY))
            shutil.copyfileobj(body, file)
            file.seek(0)
            stack.pop_all()
            return file


class _Broken(StoreError):
    """A download that began."""


@contextlib.contextmanager
def _explained(where: Location, kind: type[StoreError] = StoreError) -> Iterator[None]:
    """By the error's code alone: a message may repeat a key's id or a URL with credentials."""
    from botocore.exceptions import BotoCoreError, ClientError
    from urllib3.exceptions import HTTPError

    try:
        yield
    except ClientError as error:
        answer: Any = error.response
        raise kind(where, f"the store answered {str(answer.get('Error', {}).get('Code'))[:60]}") from None
    except (BotoCoreError, HTTPError) as error:
        raise kind(where, _ADVICE.get(type(error).__name__, type(error).__name__)) from None
    except ValueError:
        raise kind(where, "the S3 client's settings are not usable; check AWS_ENDPOINT_URL") from None
