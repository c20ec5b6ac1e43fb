"""Small files that hold a password, a token, a key or a certificate. No message quotes what is in them."""

import codecs
from pathlib import Path

from pydantic import SecretStr

from coincide.errors import UserError

MAX_FILE_BYTES = 1 << 20


def read_secret(given: SecretStr | None, file: Path | None, file_key: str) -> str | None:
    """One that the config holds, or that it names the file of."""
    if file:
        return read_text(file, file_key).strip()
    return None if given is None else given.get_secret_value()


def read_text(path: Path, key: str) -> str:
    """In UTF-8, or in UTF-16 as PowerShell writes it. `key` is the setting that names the file."""
    content = read_file(path, key)
    encoding = "utf-16" if content.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig"
    return content.decode(encoding, "replace")


def read_file(path: Path, key: str) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise UserError(f"{key}: cannot read {path}: {error.strerror}. Check the path and its permissions") from error
