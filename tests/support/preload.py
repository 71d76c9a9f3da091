"""What the fork server loads before it forks anything. Only that server imports this module."""

import gc
import pkgutil
import signal
from importlib import import_module

from billiard.util import set_pdeathsig
from celery.utils.imports import load_extension_class_names
from pydantic import BaseModel
from redis.utils import get_lib_version
from sqlalchemy import create_engine, select
from sqlalchemy.orm import configure_mappers
from typer.main import get_command

from mission.cli.main import application
from mission.ledger import tables
from mission.system.linux import die_with_parent

PACKAGES = ("mission", "scheduler", "tasks", "workers")
# These are run as `__main__`, are not meant for importing, or are slow to load and seldom needed.
LEFT_OUT = ("__main__", "supervisor", "migrations", "starters", "mcp", "flower")
# Celery imports these only when they are first used.
LIBRARIES = (
    *("billiard.popen_fork", "billiard.queues", "billiard.sharedctypes", "billiard.synchronize"),
    *("celery.app.amqp", "celery.app.control", "celery.app.events", "celery.app.log", "celery.apps.worker"),
    *("celery.backends.base", "celery.concurrency.prefork", "celery.worker.autoscale", "celery.worker.components"),
    *("celery.worker.consumer", "celery.worker.strategy", "kombu.transport.redis"),
    *("celery.events.dispatcher", "celery.worker.consumer.delayed_delivery", "cffi.cparser"),
)


def load(name):
    module = import_module(name)
    for inner in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if inner.name not in LEFT_OUT:
            load(f"{name}.{inner.name}")


def build_validators(model):
    for subclass in model.__subclasses__():
        if subclass.__module__.startswith(PACKAGES):
            subclass.model_rebuild()
        build_validators(subclass)


def fill_caches():
    """Do once what the libraries would do at their first use in every fork."""
    load_extension_class_names("celery.result_backends")
    load_extension_class_names("celery.beat_schedulers")
    get_lib_version()
    set_pdeathsig(signal.SIGKILL)
    get_command(application())
    dialect = create_engine("postgresql+psycopg://").dialect
    for table in tables.Base.metadata.tables.values():
        select(table).compile(dialect=dialect)


die_with_parent()
gc.disable()
for package in PACKAGES:
    load(package)
for library in LIBRARIES:
    import_module(library)
build_validators(BaseModel)
fill_caches()
configure_mappers()
# The collector would write to every object, and so have each fork copy all of the server's memory.
gc.freeze()
gc.enable()
