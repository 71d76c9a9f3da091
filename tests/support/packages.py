"""Tiny packages for uv and rattler, so that no test needs a registry."""

import hashlib
import io
import json
import tarfile
import zipfile


def wheel(version, name="tiny", requires=(), prints=None):
    """Return a wheel's file name and bytes. Its program, of the same name, prints its version."""
    info, data = f"{name}-{version}.dist-info", io.BytesIO()
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{name}.py": f"VERSION = '{version}'\n",
        f"{name}-{version}.data/scripts/{name}": f"#!/bin/sh\necho {prints or f'{name} {version}'}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(data, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{name}-{version}-py3-none-any.whl", data.getvalue()


def local_wheel(version):
    """Return an `environment` that needs no index, and the file that it names."""
    name, data = wheel(version)
    return {"pip": ["--no-index", f"./wheels/{name}"]}, {f"wheels/{name}": data}


def publish(service, version, name="tiny", requires=()):
    """Add a wheel to the index at /simple of an HttpService."""
    file, data = wheel(version, name, requires)
    service.routes[f"/files/{file}"] = data
    link = f'<p><a href="/files/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a></p>'
    service.routes[f"/simple/{name}/"] = service.routes.get(f"/simple/{name}/", "") + link


def conda_channel(folder, version):
    """Return the files of a channel with one package, `tiny`. Its program prints what its activation script sets."""
    index = {"name": "tiny", "version": version, "build": "0", "build_number": 0, "depends": []}
    index |= {"subdir": "noarch", "noarch": "generic"}
    files = {"bin/tiny": "#!/bin/sh\necho tiny $TINY\n", "etc/conda/activate.d/tiny.sh": f"export TINY={version}\n"}
    paths = [{"_path": path, "path_type": "hardlink"} for path in files]
    files |= {"info/index.json": json.dumps(index), "info/paths.json": json.dumps({"paths": paths, "paths_version": 1})}
    data, name = io.BytesIO(), f"tiny-{version}-0.tar.bz2"
    with tarfile.open(fileobj=data, mode="w:bz2") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    listed = {"packages": {name: index | {"sha256": hashlib.sha256(data.getvalue()).hexdigest()}}}
    return {f"{folder}/noarch/{name}": data.getvalue(), f"{folder}/noarch/repodata.json": json.dumps(listed)}
