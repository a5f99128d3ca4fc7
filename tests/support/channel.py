"""A conda channel in a folder, with packages that are a few scripts."""

import hashlib
import io
import json
import tarfile

import rattler


def publish(root, name, version, scripts, *, build=0, depends=()):
    for subdir in ("noarch", str(rattler.Subdir.current())):
        if not (root / subdir).exists():
            (root / subdir).mkdir(parents=True)
            empty = {"info": {"subdir": subdir}, "packages": {}}
            (root / subdir / "repodata.json").write_text(json.dumps(empty))
    record = {"name": name, "version": version, "build": str(build), "build_number": build}
    record |= {"depends": depends, "subdir": "noarch", "noarch": "generic"}
    files = {f"bin/{command}": text for command, text in scripts.items()}
    files |= {"info/index.json": json.dumps(record), "info/files": "\n".join(files)}
    archive = root / "noarch" / f"{name}-{version}-{build}.tar.bz2"
    with tarfile.open(archive, "w:bz2") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            tar.addfile(member, io.BytesIO(text.encode()))
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    index = json.loads((root / "noarch/repodata.json").read_text())
    index["packages"][archive.name] = record | {"size": archive.stat().st_size, "sha256": digest}
    (root / "noarch/repodata.json").write_text(json.dumps(index))
