"""Print docs/rules.md from the pages that `libclash explain` prints. `make docs` saves it."""

import re

from libclash.engine.rules import catalogue

SECTIONS = {"rules": "Package rules", "recipe": "Recipe rules", "causes": "Other crash causes"}

print("# Rules\n")
print("`libclash explain NAME` prints each of these pages. `make docs` builds this file from the same source.\n")
print("An **error** will break for users. A **warning** can break, depending on the machine or on what is used.")
print("A **note** is worth knowing.")
for folder, title in SECTIONS.items():
    print(f"\n## {title}\n")
    print(", ".join(f"[{name}](#{name})" for name in catalogue.names(folder)))
    for name in catalogue.names(folder):
        print("\n" + re.sub(r"^(#+ (?:[A-Z]|[a-z0-9-]+$))", r"##\1", catalogue.page(name), flags=re.MULTILINE), end="")
