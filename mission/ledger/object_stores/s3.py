"""A store in an S3 bucket. The client takes its server and its credentials from the usual `AWS_*` settings."""

import base64
import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from mission.domain.outages import StoreFault
from mission.ledger.object_stores.interface import PIECE_BYTES

PART_BYTES = 8 * 2**20
# S3's own limit.
MOST_PARTS = 10_000
CLIENT_OPTIONS = {
    "connect_timeout": 5,
    "read_timeout": 30,
    "retries": {"mode": "standard"},
    # Not every server knows the newer checksums. Uploads carry an MD5, and readers check the SHA-256.
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}


class S3Store:
    def __init__(self, address: str) -> None:
        self.address = address
        self._bucket, _, self._prefix = f"{address.removeprefix('s3://')}/".partition("/")
        # By process, as a forked child must not speak on its parent's sockets.
        self._clients: dict[int, Any] = {}

    def write(self, name: str, size: int, pieces: Iterable[bytes]) -> None:
        if size <= PART_BYTES:
            self._call("put_object", name, **_body(b"".join(pieces)))
            return
        upload = self._call("create_multipart_upload", name)["UploadId"]
        try:
            parts = []
            for number, data in enumerate(_parts(pieces, max(PART_BYTES, size // MOST_PARTS + 1)), 1):
                sent = self._call("upload_part", name, UploadId=upload, PartNumber=number, **_body(data))
                parts.append({"PartNumber": number, "ETag": sent["ETag"]})
            self._call("complete_multipart_upload", name, UploadId=upload, MultipartUpload={"Parts": parts})
        except BaseException:
            with suppress(StoreFault):
                self._call("abort_multipart_upload", name, UploadId=upload)
            raise

    def read(self, name: str) -> Iterator[bytes]:
        if found := self._get(name):
            with self._faults(), closing(found["Body"]) as body:
                yield from body.iter_chunks(PIECE_BYTES)

    def size(self, name: str) -> int | None:
        # The answer to a HEAD doesn't tell a missing object from a missing bucket.
        if not (found := self._get(name)):
            return None
        found["Body"].close()
        return int(found["ContentLength"])

    def delete(self, names: Collection[str]) -> None:
        for name in names:
            self._call("delete_object", name)

    def _get(self, name: str) -> Any:
        with self._faults():
            client = self._client()
            with suppress(client.exceptions.NoSuchKey):
                return client.get_object(Bucket=self._bucket, Key=self._prefix + name)
        return None

    def _call(self, operation: str, name: str, **arguments: object) -> Any:
        with self._faults():
            return getattr(self._client(), operation)(Bucket=self._bucket, Key=self._prefix + name, **arguments)

    def _client(self) -> Any:
        if os.getpid() not in self._clients:
            # It is slow to import, and most processes never need it.
            from botocore.config import Config
            from botocore.session import Session

            self._clients[os.getpid()] = Session().create_client("s3", config=Config(**CLIENT_OPTIONS))
        return self._clients[os.getpid()]

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """The client's errors have no one base class, and none of them is the work's doing."""
        try:
            yield
        except Exception as error:
            # A client looks for its credentials only once.
            self._clients.pop(os.getpid(), None)
            problem = " ".join(str(error).split())[:300]
            remedy = "check its server, MISSION_ARTIFACTS and the AWS_* settings"
            raise StoreFault(f"can't use the artifact store {self.address} ({problem}); {remedy}") from None


def _body(data: bytes) -> dict[str, object]:
    return {"Body": data, "ContentMD5": base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()}


def _parts(pieces: Iterable[bytes], least: int) -> Iterator[bytes]:
    part = bytearray()
    for piece in pieces:
        part += piece
        if len(part) >= least:
            yield bytes(part)
            part.clear()
    if part:
        yield bytes(part)
