"""Classes and methods are cut out of their source by patterns. They must come out as Python's own parser has them."""

import argparse
import ast
import inspect
import tarfile
import typing
import unittest.mock

import pytest

from libclash.engine.imports import outline
from libclash.engine.imports.code import Code, Effect, Scope, Source
from libclash.engine.imports.finder import Module, ModuleKind
from libclash.engine.imports.values import Table

pytestmark = pytest.mark.quick

ODD = """
class Odd:
    example = '''
    def not_a_method(self):
        pass
'''
    def text_in_column_zero(self):
        return '''
def neither(): pass
'''
# A comment in column zero, with a ' in it.
    @staticmethod
    def signature_on_several_lines(
        first,
    ):
    # A comment that is not indented enough.
        return [
    ]
    async def on_one_line(self): return 1
    if True:
        def under_a_test(self):
            pass
class Tabs:
\tdef method(self):
\t\treturn 1 + \\
2
\tconstant = 1
"""


def classes_in(text):
    scope = Scope(Source(Module("module", ModuleKind.SOURCE, "module.py"), text), Table())
    definitions = (each for each in outline.outline(text) if isinstance(each, outline.Definition) and each.is_class)
    return {definition.lineno: Code(definition, scope) for definition in definitions}


def shape(function):
    return [ast.dump(node, include_attributes=True) for node in (function.args, *function.body)]


@pytest.mark.parametrize("module", [None, argparse, tarfile, typing, unittest.mock])
def test_each_method_is_parsed_alone_as_it_is_in_its_file(module):
    text = inspect.getsource(module) if module else ODD
    classes = classes_in(text)
    stubs = 0
    for node in ast.parse(text).body:
        if not isinstance(node, ast.ClassDef):
            continue
        code = classes[min(each.lineno for each in (node, *node.decorator_list))]
        assert list(map(type, code.node.body)) == list(map(type, node.body))
        for stub, method in zip(code.node.body, node.body, strict=True):
            if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
                parsed = Code(stub, code.scope)
                assert shape(parsed.node) == shape(method)
                assert list(map(ast.dump, parsed.decorator_nodes)) == list(map(ast.dump, method.decorator_list))
                assert outline.is_stub(stub)
                stubs += 1
    assert stubs >= 4


def test_a_class_looks_for_a_library_only_if_one_of_its_methods_does():
    looks = "class A:\n    def find(self):\n        if not os.path.exists('libfoo.so'):\n            raise OSError\n"
    apart = looks.replace("            raise", "            pass\n    def other(self):\n        raise")
    other_word = looks.replace("'libfoo.so'", "pathlib.Path()")
    effects = [classes_in(text)[1].effects for text in (looks, apart, other_word)]
    assert effects == [Effect.LOADS, Effect.NONE, Effect.NONE]
