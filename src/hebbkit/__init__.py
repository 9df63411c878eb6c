"""The classical neural learning rules and associative memories."""

import lazy_loader

__version__ = "0.1.0"

# The public names stand once, in __init__.pyi, and are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
