"""Penalties, normalisations and erasers. Each file in this folder is imported, and so registers its own.

Reading a study imports these files for their settings and names, and must not wait for torch. So each file
imports torch, NumPy and scikit-learn inside the functions that compute.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
