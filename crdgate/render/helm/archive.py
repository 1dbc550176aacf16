"""Opens a packaged subchart in memory, so that its schemas can be looked at before helm sees them."""

import gzip
import io
import tarfile
import zlib


class BadArchive(Exception):
    pass


def unpack(data: bytes, max_bytes: int) -> dict[str, bytes]:
    """The regular files, by their paths below the archive's one top folder."""
    files = {}
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(data)).read(max_bytes + 1)
        if len(plain) > max_bytes:
            raise BadArchive(f"it unpacks to more than {max_bytes:,} bytes")
        with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as archive:
            for member in archive:
                steps = [step for step in member.name.split("/")[1:] if step not in ("", ".")]
                if ".." in steps:
                    raise BadArchive(f"{member.name} leads outside it")
                if steps and member.isreg() and not member.issparse() and (file := archive.extractfile(member)):
                    files["/".join(steps)] = file.read()
    except (OSError, EOFError, zlib.error, tarfile.TarError) as error:
        raise BadArchive(str(error)) from None
    return files
