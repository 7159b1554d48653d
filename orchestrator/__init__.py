"""Running many trials on Ray Tune, and reading their results.

The names in `__init__.pyi` are the public surface; the modules behind them may move.
"""

import lazy_loader

# Each is imported on first use, so that reading results loads neither torch nor Ray.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
