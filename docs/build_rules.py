"""Print docs/rules.md, the index of the pages that `libclash explain` prints. `make docs` saves it."""

from libclash.engine.rules import catalogue

PAGES = "../validator/libclash/knowledge/pages"
SECTIONS = {"rules": "Package rules", "recipe": "Recipe rules", "causes": "Other crash causes"}

print("# Rules\n")
print("`libclash explain NAME` prints a rule's page, with its severities, an example and the remedy.")
for folder, title in SECTIONS.items():
    print(f"\n## {title}\n\n| Name | Finds |\n|---|---|")
    for name in catalogue.names(folder):
        summary = " ".join(catalogue.page(name).split("\n\n")[1].split()).replace("|", "\\|")
        print(f'| <a id="{name}"></a>[{name}]({PAGES}/{folder}/{name}.md) | {summary} |')
