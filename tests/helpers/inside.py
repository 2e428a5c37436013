"""Reaching the stages of a check without the command."""

from libclash.engine.imports.modules import Modules
from libclash.engine.imports.summaries import Shelf
from libclash.engine.session import Session
from libclash.model.request import Request
from libclash.model.settings import Settings
from libclash.support.cache import Store


def modules_of(*targets):
    """The Modules, and through them the Prefix, of targets that make one set."""
    session = Session(Settings())
    (install_set,) = session.install_sets(Request(targets))
    return Modules(session.prefix(session.assemble(install_set)), Shelf(Store()))
