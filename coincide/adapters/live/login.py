"""Reads a login's secrets. They are read at each connection, and kept in no settings, status or message."""

import os
from urllib.parse import urlsplit

from coincide.adapters.secret_files import read_text
from coincide.adapters.wire.sockets import is_loopback
from coincide.config.live import LoginSettings
from coincide.config.wire import SecuritySettings
from coincide.errors import UserError


class LoginRefused(UserError):
    """The server is there, and will not have us."""


def refusal(login: LoginSettings, endpoint: str) -> LoginRefused:
    who = f"the user {login.username!r}" if login.username else "a client without a login"
    return LoginRefused(f"{endpoint} refuses {who}. Check username, and password_file or password_env")


def password_of(login: LoginSettings) -> str | None:
    if login.password_env:
        if login.password_env not in os.environ:
            raise UserError("the environment has no variable of the name in password_env. Set it, or use password_file")
        return os.environ[login.password_env]
    if login.password_file:
        return read_text(login.password_file, "password_file").rstrip("\r\n")
    return None


def check_password(login: LoginSettings, endpoint: str, security: SecuritySettings, *, unless: str | None) -> None:
    """It must be there, and not cross a network in the clear. `unless` says how to encrypt; None if it is."""
    is_local = is_loopback(urlsplit(endpoint).hostname or "")
    if password_of(login) is not None and unless and not (is_local or security.allow_insecure):
        remedy = f"{unless}, or accept the risk with security.allow_insecure = true"
        raise UserError(f"anyone on the network could read the password for {endpoint}. {remedy}")
