"""The science of tailorbench: rules, attacks, data and the training loop. It needs neither Ray nor pyarrow.

The names in `__init__.pyi` are the public surface; the modules behind them may move.
"""

import lazy_loader

# Each is imported on first use, so that commands which only read results never load torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
