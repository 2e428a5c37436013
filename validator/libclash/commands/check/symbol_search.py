"""`tree --symbol`: who binds to whom."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from libclash.engine.analysis import Analysis
from libclash.engine.loaders.binding import Answers, Binder
from libclash.engine.loaders.crossings import linked_from
from libclash.engine.loaders.elf_matching import bare
from libclash.engine.loaders.process import Image, Phase, Process
from libclash.model.results.bindings import Binding
from libclash.support.demangle import demangle
from libclash.support.errors import UsageError


class _Match(NamedTuple):
    binding: Binding
    is_exact: bool


class SymbolSearch:
    def __init__(self, name: str) -> None:
        """`name` is a symbol or a part of one, mangled or not."""
        words = re.findall(r"[^\W_]\w*", name.partition("(")[0].partition("@")[0])
        if not words:
            raise UsageError(f"--symbol needs a name or a part of one, and '{name}' is neither")
        self._name = name
        # Tools for Mach-O print one more underscore in front.
        self._spellings = {name, name.removeprefix("_")}
        # Demangling is slow. A symbol can match only if this word is in its mangled name too.
        self._last_word: str = words[-1]
        self._matching = functools.cache(self._select)

    def bindings(self, analyses: Sequence[Analysis]) -> list[tuple[Binding, ...]]:
        """Return each order's lookups of symbols of exactly this name or, if there are none, of all that hold it."""
        by_order: list[list[_Match]] = []
        for analysis in analyses:
            binder = Binder(analysis.scene.machine)
            by_order += [list(self._in_process(analysis, binder, process)) for process in analysis.orders]
        has_exact = any(match.is_exact for matches in by_order for match in matches)
        return [tuple(match.binding for match in matches if match.is_exact == has_exact) for matches in by_order]

    def _select(self, symbols: frozenset[str]) -> list[str]:
        return sorted(symbol for symbol in symbols if self._last_word in symbol and self._matches(symbol))

    def _matches(self, symbol: str) -> bool:
        return self._name in symbol or bare(symbol) in self._spellings or self._name in demangle(symbol)

    def _in_process(self, analysis: Analysis, binder: Binder, process: Process) -> Iterator[_Match]:
        prefix = analysis.scene.prefix
        answers_of = dict(binder.bind(process))
        for user in process.images:
            for symbol, provider in self._providers(user, answers_of.get(user, {})).items():
                owner = prefix.owners.get(provider.path) if provider else None
                binding = Binding(
                    demangle(symbol),
                    user.path,
                    provider.path if provider and not provider.missing else None,
                    owner.name if owner else None,
                    _displaced(user, provider, symbol),
                    user.cause.phase in (Phase.ON_DEMAND, Phase.PROBE) and bool(process.imports),
                )
                yield _Match(binding, self._is_exact(symbol, binding.symbol))

    def _is_exact(self, symbol: str, demangled: str) -> bool:
        return bare(symbol) in self._spellings or self._name in (demangled, bare(demangled).partition("(")[0])

    def _providers(self, user: Image, answers: Answers) -> dict[str, Image | None]:
        """Return who answers each of an image's matching lookups."""
        providers: dict[str, Image | None] = {}
        if user.binary:
            for wanted in (user.binary.imports, *(needed.symbols for needed in user.binary.dependencies)):
                providers |= dict.fromkeys(self._matching(wanted.set))
        for provider, symbols in answers.items():
            providers |= dict.fromkeys(self._matching(symbols), provider)
        return providers


def _displaced(user: Image, provider: Image | None, symbol: str) -> str | None:
    """Return the file that would answer if the user had only what it links to, unless that is the provider."""
    if provider is None or provider is user:
        return None
    linked = linked_from(user)
    is_own = user.binary is not None and bare(symbol) in user.binary.exports.set
    if provider in linked and not is_own:
        return None
    return next((image.path for image in linked if image.binary and bare(symbol) in image.binary.exports.set), None)
