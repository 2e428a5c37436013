"""Damage for a fuzzer to do: to bytes, to text, and to the values of a document."""

import copy
import json
import re

import tomli

_NUMBERS = (0, 1, 7, 0x7F, 0xFF, 0xFFFF, 0x10000, 0x7FFFFFFF, 0xFFFFFFFF)
_SIGNS = " \n\0\r\té²\u2028\\\"'[{()*./#;:@,=-0~"
_TERMS = '"" [] {} .. == >= -1 1.5 true null %s {0} !!set 3. ~=1 ${ http://[ file: ~nobody-here extras'
_WORDS = ("", *_SIGNS, *_TERMS.split(), "a b", "&a [*a]", "? [a]", "9" * 5000, "[" * 2000, "x" * 300)
_VALUES = (None, True, 0, -1, 1.5, 10**30, [], {}, [[]], [None], [{}], {"": None}, "\ud800", *_WORDS)
_TOKEN = re.compile(r"\"[^\"\n]*\"|[\w.+-]+|\S")


def of_bytes(random, data):
    """Most of a small binary is padding, so the damage goes near bytes that are in use."""
    if random.random() < 0.08:
        return data[: random.randrange(len(data))]
    damaged = bytearray(data)
    in_use = [found.start() for found in re.finditer(rb"[^\0]", data)]
    for _ in range(random.choice((1, 1, 2, 4, 12))):
        width = random.choice((1, 1, 2, 4, 8))
        at = random.choice(in_use) // width * width
        value = random.choice((*_NUMBERS, len(data), random.getrandbits(8), random.getrandbits(64)))
        damaged[at : at + width] = (value % 256**width).to_bytes(width, "little")
    return bytes(damaged)


def of_text(random, text):
    for _ in range(random.choice((1, 1, 1, 2, 4))):
        tokens = list(_TOKEN.finditer(text))
        if not tokens:
            break
        token = random.choice(tokens)
        word = random.choice((random.choice(_WORDS), random.choice(tokens)[0]))
        lines = text.splitlines(keepends=True)
        line = random.randrange(len(lines))
        inside = random.randint(token.start(), token.end())
        text = random.choice(
            (
                text[: token.start()] + word + text[token.end() :],
                text[: token.start()] + json.dumps(word) + text[token.end() :],
                text[:inside] + word + text[inside:],
                text[: token.start()] + text[token.end() :],
                "".join(lines[:line] + lines[line + 1 :]),
                "".join([*lines[:line], random.choice(lines), *lines[line:]]),
                "".join(lines[:line]),
            )
        )
    return text


def of_values(random, document):
    """Change a parsed document in place, so that the damage gets past its parser."""
    for _ in range(random.choice((1, 1, 2, 3))):
        places = list(_places(document))
        if not places:
            break
        holder, key = random.choice(places)
        choice = random.random()
        if choice < 0.15:
            del holder[key]
        elif choice < 0.5 and isinstance(holder[key], str):
            holder[key] = of_text(random, holder[key])
        else:
            holder[key] = copy.deepcopy(random.choice(_VALUES))
    return document


def of_json(random, text):
    return json.dumps(of_values(random, json.loads(text)))


def of_toml(random, text):
    document = of_values(random, tomli.loads(text))
    return "".join(f"{json.dumps(key)} = {_as_toml(value)}\n" for key, value in document.items())


def _as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_toml, value)) + "]"
    if value is None:
        return "1979-05-27"  # TOML has no null, but it has a type that JSON lacks.
    return json.dumps(value)


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def of_file(random, name, data):
    """Return damage that suits the kind of file."""
    if b"\0" in data:
        return of_bytes(random, data)
    if name.endswith(".json") and random.random() < 0.85:
        return of_json(random, data.decode()).encode()
    if name.endswith((".toml", "uv.lock", "poetry.lock")) and random.random() < 0.7:
        return of_toml(random, data.decode()).encode()
    return of_text(random, data.decode()).encode()


def of_one_member(random, members):
    name = random.choice(sorted(members))
    return members | {name: of_file(random, name, members[name])}
