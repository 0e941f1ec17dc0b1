"""With this folder on PYTHONPATH, every Python process saves its kernels in $KEPT_KERNELS.

So the kernels of the commands and examples that tests start are kept too. Nothing is imported
until the process loads the compiler, since some tests check that it never does.
"""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path


class KeepOnImport:
    def __init__(self, folder):
        self.folder = folder

    def find_spec(self, name, path, target=None):
        if name != "cthreads.compiler.pipeline":
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_keep(module):
            load(module)
            from kept import keep_kernels

            keep_kernels(self.folder)

        spec.loader.exec_module = load_and_keep
        return spec


if "KEPT_KERNELS" in os.environ:
    sys.meta_path.insert(0, KeepOnImport(Path(os.environ["KEPT_KERNELS"]).resolve()))
