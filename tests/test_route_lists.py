import importlib
import pkgutil

from scrubjay.api import routes
from scrubjay.api.app import all_routes


def test_every_module_with_a_router_is_listed():
    served = {id(route) for route in all_routes()}
    names = [module.name for module in pkgutil.walk_packages(routes.__path__, f"{routes.__name__}.")]
    routers = {name: module.router for name in names if hasattr(module := importlib.import_module(name), "router")}

    assert routers
    assert [name for name, router in routers.items() if not served.issuperset(map(id, router.routes))] == []
