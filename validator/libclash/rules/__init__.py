"""The rules: Scene -> Judgements. One file a rule, and none of them prints or changes anything."""

from collections.abc import Callable, Iterable

from libclash.rules import (
    broken_record,
    bundled_runtime,
    code_signature,
    corrupt_binary,
    duplicate_objc_class,
    duplicate_rpath,
    duplicate_runtime,
    executable_stack,
    file_clobber,
    loose_run_exports,
    missing_library,
    missing_module,
    missing_resource,
    missing_symbol,
    os_too_old,
    refused_mach_o,
    shadowed_library,
    static_tls,
    symbol_version,
    undeclared_library,
    unused_dependency,
    wrong_architecture,
)
from libclash.rules.scene import Judgement, Scene

_MODULES = (
    duplicate_runtime,
    bundled_runtime,
    shadowed_library,
    missing_module,
    missing_library,
    missing_symbol,
    symbol_version,
    os_too_old,
    wrong_architecture,
    code_signature,
    duplicate_rpath,
    refused_mach_o,
    duplicate_objc_class,
    executable_stack,
    static_tls,
    missing_resource,
    file_clobber,
    broken_record,
    corrupt_binary,
    undeclared_library,
    unused_dependency,
    loose_run_exports,
)
RULES: dict[str, Callable[[Scene], Iterable[Judgement]]] = {module.RULE: module.run for module in _MODULES}
