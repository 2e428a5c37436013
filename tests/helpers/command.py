"""Running the real command."""

import json
import os
import subprocess
import sys


def limited(kind, most):
    """Return the option that limits a resource of the command, such as RLIMIT_AS. Windows has no such limits."""
    if sys.platform == "win32":
        return {}
    import resource

    return {"preexec_fn": lambda: resource.setrlimit(getattr(resource, kind), (most, most))}


def libclash(*arguments, env=None, **options):
    command = [sys.executable, "-m", "libclash", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | (env or {}), **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert "internal error" not in done.stderr, done.stderr
    return done


def report(*arguments, exits=None, **options):
    """Run a command for its JSON report."""
    done = libclash(*arguments, "--format", "json", **options)
    assert done.returncode in ((0, 1) if exits is None else (exits,)), done.stderr + done.stdout[:3000]
    return json.loads(done.stdout)


def verdicts(document):
    return {",".join(order["imports"]): order["verdict"] for order in document["orders"]}


def findings(document, at_least="warning"):
    """The (rule, severity) of each finding."""
    ranks = ["note", "warning", "error"]
    return [(f["rule"], f["severity"]) for f in document["findings"] if f["severity"] in ranks[ranks.index(at_least) :]]
