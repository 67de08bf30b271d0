"""Write the merged model as a Python package, in memory."""

from __future__ import annotations

from ..merge import Api
from ..overrides import Overrides
from .enums import constants_module, enums_module
from .functions import function_modules
from .package import index_module, init_module, releases_module
from .types import types_module


def package_files(api: Api, overrides: Overrides) -> dict[str, str]:
    """The text of each file of the package, by file name."""
    public = [
        enums_module(api, overrides),
        constants_module(api, overrides),
        types_module(api),
        *function_modules(api, overrides),
    ]
    modules = [*public, releases_module(api), index_module(public), init_module(api, public)]
    return {f"{module.name}.py": module.text() for module in modules}
