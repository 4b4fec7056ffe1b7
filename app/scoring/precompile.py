"""`python -m app.scoring.precompile` fills the kernels' cache, for an image to be run read-only."""

from app.records import documents
from app.scoring.model import Model
from app.scoring.store import Store
from app.settings import Settings


def precompile() -> None:
    """Between them, the samples use every kind of member."""
    store = Store.samples()
    documents.warm_up(Settings())
    for name in store.names():
        Model(store.folder(name), Settings()).warm_up()


if __name__ == "__main__":
    precompile()
