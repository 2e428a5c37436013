"""The rules: Scene -> Judgements. One file a rule; none of them reads a file or prints."""

from collections.abc import Callable, Iterable

from libclash.rules import duplicate_runtime
from libclash.rules.scene import Judgement, Scene

RULES: dict[str, Callable[[Scene], Iterable[Judgement]]] = {module.RULE: module.run for module in (duplicate_runtime,)}
