"""What a Simulator gives its sandbox. It travels in one variable, as the operator may make no ConfigMap."""

import base64
import zlib

import msgspec

from placelog.inputs.config import read_config
from placelog.inputs.documents import parse_documents
from placelog.inputs.text import MIB, printable
from placelog.model.config import Config
from placelog.runtime.errors import BadInput

SETUP_VARIABLE, TOKEN_VARIABLE = "PLACELOG_SANDBOX_SETUP", "PLACELOG_SANDBOX_TOKEN"
PORT = 8470
MAX_CONFIG_CHARS = 64 * 1024
_MAX_PACKED_BYTES = 120 * 1024  # Linux starts no program that has a variable of 128 KiB
_MAX_BYTES = 8 * MIB


class Setup(msgspec.Struct, frozen=True, omit_defaults=True):
    config: str = ""
    state: str = ""
    nodes: tuple[str, ...] = ()

    def packed(self) -> str:
        """Base64 also keeps the kubelet from expanding $(NAME) in it."""
        text = base64.b64encode(zlib.compress(msgspec.json.encode(self), 9)).decode()
        if len(text) > _MAX_PACKED_BYTES:
            raise BadInput(
                f"spec.startingState: with the config it packs into {len(text) // 1024} KiB, and the limit is "
                f"{_MAX_PACKED_BYTES // 1024}; leave out what a scheduler does not read, or use spec.nodes"
            )
        return text


def unpack(text: str) -> Setup:
    try:
        return msgspec.json.decode(zlib.decompressobj().decompress(base64.b64decode(text), _MAX_BYTES), type=Setup)
    except (ValueError, zlib.error, msgspec.DecodeError):
        raise BadInput(f"{SETUP_VARIABLE} is not as the operator writes it") from None


def untrusted_config(text: str) -> Config:
    """A Simulator's config. Whatever it says, no file is read, no address called and no module imported for it."""
    if len(text) > MAX_CONFIG_CHARS:
        raise BadInput(f"schedulerConfig: larger than the limit of {MAX_CONFIG_CHARS // 1024} KiB")
    documents = parse_documents(text, "schedulerConfig")
    if not documents:
        return Config()
    if len(documents) > 1:
        raise documents[1].error("a second document; a config is one")
    at = documents[0]
    for key in at.value if isinstance(at.value, dict) else ():
        if key.lower() == "extenders" and at[key].value:
            raise at[key].error("a Simulator is isolated, and calls no extender")
    config = read_config(at).require_honoured()  # its Local part, with addresses and file names, is dropped here
    for use in (use for profile in config.profiles for use in profile.plugins if ":" in use.source):
        raise BadInput(
            f"schedulerConfig: a Simulator may not name the module {printable(use.source)}; "
            "install the plugin in an allowed image, and name its entry point"
        )
    return config
