import functools

import pytest

from inference.catalog import Catalog, CatalogEntry
from inference.loading import ModelPool
from tests.support.tiny_models import EVERY_FAMILY, IN_BFLOAT16, save_tiny_model


@pytest.fixture(scope="session")
def tiny_catalog(tmp_path_factory):
    """A catalog with `tiny-FAMILY` for every family."""
    root, catalog = tmp_path_factory.mktemp("tiny"), Catalog.load()
    for family in EVERY_FAMILY:
        folder = save_tiny_model(family, root / family)
        catalog = catalog.with_entry(CatalogEntry(f"tiny-{family}", family, path=folder))
    for family in IN_BFLOAT16:
        folder = save_tiny_model(family, root / f"{family}-bfloat16", saved_as="bfloat16")
        catalog = catalog.with_entry(CatalogEntry(f"tiny-{folder.name}", family, path=folder))
    return catalog


@pytest.fixture(scope="session")
def tiny_pools(tiny_catalog):
    return functools.cache(lambda tuned: ModelPool(tiny_catalog, tuned=tuned))


@pytest.fixture(scope="module")
def pool_for(pool, tiny_pools):
    """The pool that has this alias, on the tuned path or the stock one."""
    # Real models load quickly on the stock path, so only the one in use is in memory twice.
    real_pools = {True: pool, False: ModelPool(pool.catalog, memory_budget=0, tuned=False)}
    return lambda alias, tuned=True: real_pools[tuned] if alias in pool.catalog.entries else tiny_pools(tuned)


@pytest.fixture(scope="module")
def load(pool_for):
    return lambda alias, tuned=True: pool_for(alias, tuned).get(alias)


@pytest.fixture(params=[True, False], ids=["tuned", "stock"])
def tuned(request):
    return request.param
