"""Users' own plugins, as a config names them."""

from placelog.model.base import Settings


class PluginUse(Settings, frozen=True, cache_hash=True):
    name: str  # in the profile's `filters` or `scores`, and in explanations
    source: str  # an entry point's name, or MODULE:NAME
    args: str = "{}"  # as JSON, which is hashable
    version: str = ""  # of the code that decides under this config; empty for whichever is at hand
