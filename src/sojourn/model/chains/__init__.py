"""The hidden chain. Nothing outside this folder knows of what kind it is.

A kind of chain is a folder here with two classes. Its `Chain` is what a user writes. Its `ChainLayout` declares
the parameters, and turns their values into the probability of each move. Covariates, cycles, long gaps, the start
and the recursions are the same for all kinds; `bound.py` applies them.
"""

import importlib
import pkgutil

# Defining a subclass of Chain registers it.
for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
