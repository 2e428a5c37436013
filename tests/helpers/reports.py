"""Reports of every shape, built in code."""

from dataclasses import replace

from libclash.model.results import (
    BundledRuntime,
    Change,
    ChangeKind,
    Comparison,
    Diagnosis,
    Finding,
    FindingKey,
    Load,
    Location,
    Order,
    Outcome,
    Repair,
    RepairStatus,
    Report,
    Run,
    Severity,
    ShippedBinary,
    Skipped,
    Verdict,
)

GROUP = "osx-arm64/py3.11"
MARKUP = (
    '<img src=x onerror="document.title=1"></pre></title><script>document.title=1</script> "\' & ]]> {0} [a](b) '
    "`` ``` \\| **b** [bold red] \x1b[31m \x00 \u202e \udc80 é漢 @conda-forge-admin please rerender ##[error]x %0A,:"
    "\r\n::error::forged\n````\n# heading\n  ::stop-commands::x"
)
"""What a file name, a recipe or a program's output could hold."""


def finding(text="libomp", severity=Severity.ERROR, rule="duplicate-runtime", **fields):
    one = Finding(f"{rule}:{text}", rule, severity, f"About {text}\nin detail", GROUP, (text,), (text,), f"Mend {text}")
    return replace(one, **fields)


def of_findings(*findings, passed=False, **fields):
    return Report("check", passed, findings=findings, **fields)


def full(text="libomp"):
    """A failed gate report with every section, and `text` in every string that a package could decide."""
    new, old = finding(text, location=Location(text, 3)), finding(f"old {text}")
    loads = (Load(None, "m.so", "m.so", text, text, False, False), Load("m.so", text, text, text, text, False, False))
    crash = Run(text, (text,), None, Outcome.CRASHED, "SIGSEGV", (text,), text, message=text, stack=text)
    return Report(
        "gate",
        False,
        (Skipped(text, text),),
        (old, new, finding(f"slight {text}", Severity.NOTE, "bundled-runtime")),
        (
            Order(GROUP, ("a", text), Verdict.FAILS, ("m.so", text), (new.id,), loads),
            Order(GROUP, (text, "a"), Verdict.OK, ("m.so", text), (), loads),
            Order(GROUP, (), Verdict.UNKNOWN, ()),
        ),
        (BundledRuntime(GROUP, text, text, "LLVM OpenMP", False),),
        (replace(crash, diagnosis=Diagnosis((text,), text)), Run(text, ("a",), None, Outcome.PASSED, None, ())),
        (Repair(new.id, RepairStatus.REFUSED, text, (text,)),),
        (text,),
        (ShippedBinary(GROUP, text, text, (text,)),),
        Comparison(
            known=(FindingKey(old.id, GROUP),),
            resolved=(FindingKey(text, GROUP),),
            changes=(Change(GROUP, text, text, ChangeKind.CHANGED, (text,), (text,)),),
        ),
    )


def of_each_command(text="libomp"):
    """The sections that each command fills, failing and then empty."""
    sections = {
        "check": ("findings", "orders"),
        "tree": ("findings", "orders", "runtimes"),
        "fix": ("findings", "orders", "repairs", "artifacts"),
        "smoke": ("runs",),
        "build": ("findings", "orders", "artifacts"),
        "hook run": ("findings",),
    }
    whole = full(text)
    shapes = [whole]
    for command, names in sections.items():
        shapes.append(Report(command, False, whole.skipped, **{name: getattr(whole, name) for name in names}))
        shapes.append(Report(command, True, **dict.fromkeys(names, ())))
    return shapes


def huge(count=6000):
    filler = "\n" + "漢 x" * 300
    findings = [finding(f"lib{n}", list(Severity)[n % 3], message=f"About lib{n}{filler}") for n in range(count)]
    return of_findings(*findings)
