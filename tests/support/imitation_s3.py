"""A small S3 server on loopback, with the differences of the services that imitate Amazon's.

| It refuses | As do |
|---|---|
| DeleteObjects, and DELETE of a missing key | Google Cloud Storage |
| A PUT or a POST with no Content-Length | Google Cloud Storage |
| Parts of unequal size | Cloudflare R2 |
| Checksums, tags, ACLs, copies and conditional writes | One or another of those and Backblaze B2 |

It checks no signature. It also issues a role's credentials, as a container's agent does.
"""

import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

from tests.support.web import web_server

_OPTIONAL = re.compile(r"x-amz-(checksum|sdk-checksum|trailer|tagging|acl|copy)|if-(none-)?match")
_PAGE = 100
_HEADERS = {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}


def error(status, code, message=""):
    return status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


class ImitationS3:
    url = "s3://media"

    def __init__(self):
        self.files, self.uploads = {}, {}
        self.operations = []
        self.replies = {"DeleteObjects": error(400, "NotImplemented")}  # By operation.
        self.credentials = {}  # Each session token's expiry.
        self.credential_seconds = 3600

    @property
    def env(self):
        return {
            "AWS_ENDPOINT_URL": self.server.url,
            "AWS_ACCESS_KEY_ID": "test-access-key",
            "AWS_SECRET_ACCESS_KEY": "test-secret-key",
        }

    def role_env(self, folder):
        (folder / "agent-token").write_text("token")
        return {
            "AWS_ENDPOINT_URL": self.server.url,
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.server.url}/credentials",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(folder / "agent-token"),
            "AWS_METADATA_ENDPOINT": self.server.url,  # So that no look-up can leave the machine.
        }

    def answer(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        if url.path == "/credentials":
            return request.reply(body=self._issue())
        key = url.path.removeprefix("/media").lstrip("/")
        self.operations.append(operation := _operation(request.command, key, query))
        if operation in self.replies:
            reply = self.replies[operation]
        elif request.command in ("PUT", "POST") and "Content-Length" not in request.headers:
            reply = error(411, "MissingContentLength")
        elif any(_OPTIONAL.match(name.lower()) for name in request.headers):
            reply = error(501, "NotImplemented")
        else:
            reply = self._perform(operation, key, query, request)
        status, body, *more = reply
        sent = b"" if request.command == "HEAD" else body
        return request.reply(status, sent, _HEADERS | dict(more), len(body))

    def _perform(self, operation, key, query, request):
        match operation:
            case "ListObjects":
                return 200, self._list(query)
            case "PutObject":
                self.files[key] = request.body
            case "CreateMultipartUpload":
                self.uploads[upload := uuid4().hex] = {}
                return 200, f"<Result><UploadId>{upload}</UploadId></Result>".encode()
            case "UploadPart":
                self.uploads[query["uploadId"]][int(query["partNumber"])] = request.body
            case "CompleteMultipartUpload":
                parts = [part for _, part in sorted(self.uploads.pop(query["uploadId"]).items())]
                if len({len(part) for part in parts[:-1]}) > 1 or len(parts[-1]) > len(parts[0]):
                    return error(400, "InvalidPart")
                self.files[key] = b"".join(parts)
                return 200, b'<Result><ETag>"1"</ETag></Result>'
            case "AbortMultipartUpload":
                del self.uploads[query["uploadId"]]
            case "DeleteObject":
                return error(404, "NoSuchKey") if self.files.pop(key, None) is None else (204, b"")
            case "GetObject":
                return self._get(key, request.headers.get("Range"))
        return 200, b""

    def _get(self, key, span):
        if (content := self.files.get(key)) is None:
            return error(404, "NoSuchKey")
        if span is None:
            return 200, content
        first, last = map(int, span.removeprefix("bytes=").split("-"))
        if not (part := content[first : last + 1]):
            return error(416, "InvalidRange")
        return 206, part, ("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")

    def _list(self, query):
        after = query.get("continuation-token") or query.get("start-after", "")
        files = sorted(self.files.copy().items())
        found = [(k, v) for k, v in files if k.startswith(query.get("prefix", "")) and k > after]
        entries = [
            f"<Contents><Key>{key}</Key><Size>{len(content)}</Size>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key, content in found[:_PAGE]
        ]
        if len(found) > _PAGE:
            entries.append(f"<NextContinuationToken>{found[_PAGE - 1][0]}</NextContinuationToken>")
        return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()

    def _issue(self):
        token, expiry = uuid4().hex, datetime.now(UTC) + timedelta(seconds=self.credential_seconds)
        self.credentials[token] = expiry
        keys = {"AccessKeyId": "role", "SecretAccessKey": "secret", "Token": token}
        return json.dumps(keys | {"Expiration": expiry.isoformat()}).encode()


def _operation(method, key, query):
    if "uploadId" in query:
        names = {"PUT": "UploadPart", "POST": "CompleteMultipartUpload"}
        return names.get(method, "AbortMultipartUpload")
    if not key:
        return "DeleteObjects" if method == "POST" else "ListObjects"
    names = {"PUT": "PutObject", "POST": "CreateMultipartUpload", "DELETE": "DeleteObject"}
    return names.get(method, "GetObject")


@contextmanager
def imitation_s3():
    s3 = ImitationS3()
    with web_server(s3.answer) as s3.server:
        s3.server.socket.listen(128)
        yield s3
