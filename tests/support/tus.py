"""Uploads made step by step."""

from contextlib import contextmanager

import httpx

from tests.support.web import begun_request, status_of

TUS = {"Tus-Resumable": "1.0.0"}
BYTES = TUS | {"Content-Type": "application/offset+octet-stream"}


def create(service, length, endpoint="/api/uploads"):
    """Returns the upload's path."""
    reply = service.http.post(endpoint, headers=TUS | {"Upload-Length": str(length)})
    assert reply.status_code == 201, reply.text
    return httpx.URL(reply.headers["Location"]).path


def patch(service, path, offset, content, expect=204):
    headers = BYTES | {"Upload-Offset": str(offset)}
    reply = service.http.patch(path, headers=headers, content=content)
    assert reply.status_code == expect, reply.text


def as_input(path):
    return {"input": {"uploadId": path.rpartition("/")[2]}}


@contextmanager
def begun(service, method, path, headers, head, tail):
    """Sends a body's head, and yields a function that sends its tail and returns the status."""
    headers = headers | {"Content-Length": len(head + tail)}
    with begun_request(service, method, path, headers, head) as connection:

        def finish():
            connection.sendall(tail)
            return status_of(connection)

        yield finish


def begun_form(service, content):
    """A job of the type `echo`, whose file has not ended yet."""
    head = (
        b'--b\r\nContent-Disposition: form-data; name="jobType"\r\n\r\necho\r\n'
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    )
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    return begun(service, "POST", "/api/jobs", headers, head + content, b"\r\n--b--\r\n")
