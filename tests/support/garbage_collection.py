"""A pytest plugin that keeps Python's garbage collector from searching the loaded libraries again and again."""

import gc

OBJECTS_BETWEEN_COLLECTIONS = 50_000

gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


def pytest_collection_finish():
    gc.freeze()


def pytest_sessionfinish():
    gc.freeze()
