"""Fills the kernels' cache, for an image that will be run read-only.

`python -m app.scoring.precompile [ARTIFACTS]...` loads the samples and the given folders' models.
"""

import sys
from pathlib import Path

from app.records import documents
from app.scoring.model import Model
from app.scoring.store import Store
from app.settings import Settings

if __name__ == "__main__":
    documents.warm_up(Settings())
    for store in (Store.samples(), *(Store(Path(folder)) for folder in sys.argv[1:])):
        for name in store.names():
            Model(store.folder(name), Settings()).warm_up()
