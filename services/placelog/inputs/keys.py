"""Ed25519 keys from PEM files. No message here repeats what a file holds."""

import re
from collections.abc import Iterable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from placelog.inputs.text import MIB, line_at, read_text, source_name
from placelog.runtime.errors import BadInput

_MAKE = "make one with: openssl genpkey -algorithm ed25519 -out signing.key"
_EXTRACT = "openssl pkey -pubout makes one from the private key"
_BEGIN = re.compile(r"-----BEGIN ([A-Z0-9 ]{1,40})-----")


def private_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(read_text(path, MIB).encode(), None)
    except TypeError:
        raise BadInput(f"{source_name(path)}: the key has a passphrase; openssl pkey writes it without one") from None
    except (ValueError, UnsupportedAlgorithm):
        raise BadInput(f"{source_name(path)}: not a private key in PEM; {_MAKE}") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput(f"{source_name(path)}: not an Ed25519 key; {_MAKE}")
    return key


def public_keys(paths: Iterable[Path]) -> list[Ed25519PublicKey]:
    """A file may hold several."""
    keys = []
    for path in paths:
        text = read_text(path, MIB)
        if not (blocks := list(_BEGIN.finditer(text))):
            raise BadInput(f"{source_name(path)}: holds no public key in PEM; {_EXTRACT}")
        for block, end in zip(blocks, [*(one.start() for one in blocks[1:]), len(text)], strict=True):
            try:
                key = serialization.load_pem_public_key(text[block.start() : end].encode())
            except (ValueError, UnsupportedAlgorithm):
                key = None
            if not isinstance(key, Ed25519PublicKey):
                place = f"{source_name(path)}:{line_at(text, block.start())}"
                raise BadInput(f"{place}: this {block[1]} is not an Ed25519 public key; {_EXTRACT}")
            keys.append(key)
    return keys
