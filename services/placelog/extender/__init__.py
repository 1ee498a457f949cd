"""`placelog extender`: placelog's plugins, served to another scheduler."""
