"""Evaluating imports: the two statements, `import_module`, and packages that import their parts lazily."""

import ast
from typing import Any

from libclash.engine.imports.calls import Calls
from libclash.engine.imports.events import Attempt, Import, ImportFile
from libclash.engine.imports.finder import ModuleKind
from libclash.engine.imports.values import External, ModuleValue, NameScope, RaisedError
from libclash.support import paths


class Importing(Calls):
    def import_statement(self, node: ast.Import, scope: NameScope) -> None:
        for alias in node.names:
            self._import(Import(alias.name, self.line), scope)
            bound_module = alias.name if alias.asname else alias.name.partition(".")[0]
            scope.bind(alias.asname or bound_module, self._module_value(bound_module))

    def import_from(self, node: ast.ImportFrom, scope: NameScope) -> None:
        name = _absolute(node.module or "", node.level, scope.top.names.get("__package__"))
        self._import(Import(name, self.line), scope)
        module = self._module_value(name)
        for alias in node.names:
            if alias.name == "*":
                scope.top.star_imports.append(name)
                continue
            submodule = f"{name}.{alias.name}"
            if self.world.finder.find(submodule):
                self._import(Import(submodule, self.line), scope)
            elif _is_own(name, scope) and not self.world.may_bind(name, alias.name, scope.top, self.line):
                self._import(Import(submodule, self.line, maybe_attribute=True), scope)
            scope.bind(alias.asname or alias.name, self._imported_value(module, alias.name))

    def import_by_name(self, name: str, package: Any, scope: NameScope) -> Any:
        relative = name.lstrip(".")
        name = _absolute(relative, len(name) - len(relative), package)
        finder = self.world.finder
        if name == scope.module.name and scope.module.folders:
            # A package that imports its own name has put a folder with its extension in front of sys.path.
            inside = finder.prefix.walk(paths.parent(scope.module.path))
            own = [path for path in inside if finder.extension_name(path) == name.rpartition(".")[2]]
            self.events += [ImportFile(path, self.line) for path in own[:1]]
        self._import(Import(name, self.line, by_name=True), scope)
        return self._module_value(name)

    def import_if_lazy(self, module: str, attribute: str) -> None:
        """A package with a module-level __getattr__ imports a submodule when it is first named."""
        submodule = f"{module}.{attribute}"
        if self.world.finder.find(submodule):
            scope = self.world.scope_of(module)
            if scope and "__getattr__" in scope.names and attribute not in scope.names:
                self.events.append(Attempt([Import(submodule, self.line)]))

    def _import(self, event: Import, scope: NameScope) -> None:
        if self.catching:
            self._raise_if_absent(event, scope)
            if self._is_a_back_end(event, scope):
                self.guarded_load(event, "ImportError")
        self.events.append(event)

    def _raise_if_absent(self, event: Import, scope: NameScope) -> None:
        finder = self.world.finder
        if finder.is_importable(event.module):
            return
        package = event.module.rpartition(".")[0]
        if finder.find(package):
            self.events.append(Import(package, self.line))
        # Only a module that could be the package's own says anything about the package.
        if _is_own(event.module, scope) or event.module.startswith("_"):
            self.setbacks.absent_modules.append(event)
        raise RaisedError("ImportError" if event.maybe_attribute else "ModuleNotFoundError", certain=not self.doubts)

    def _is_a_back_end(self, event: Import, scope: NameScope) -> bool:
        """Whether an import is of the package's own native code, or of a part that it picks by name."""
        module = self.world.finder.find(event.module)
        owners = self.world.finder.prefix.owners
        if module is None or owners.get(module.path) is not owners.get(scope.module.path):
            return False
        return module.kind is ModuleKind.EXTENSION or event.by_name

    def _module_value(self, name: str) -> Any:
        finder = self.world.finder
        if finder.is_standard(name) or not finder.find(name):
            return External(name)
        return ModuleValue(name)

    def _imported_value(self, module: Any, name: str) -> Any:
        if isinstance(module, External):
            return self.attribute(module, name)
        return self.world.deferred(lambda: self.attribute(module, name))


def _is_own(name: str, scope: NameScope) -> bool:
    return name.partition(".")[0] == scope.module.name.partition(".")[0]


def _absolute(name: str, level: int, package: Any) -> str:
    """Return the full name of a relative import, where `level` counts its dots."""
    if not level or not isinstance(package, str):
        return name
    base = package.rsplit(".", level - 1)[0]
    return ".".join(filter(None, [base, name]))
