"""Users' own plugins, as a config names them."""

from placelog.model.base import Settings


class PluginUse(Settings, frozen=True):
    name: str
