"""pixi locks the project itself, and local wheels, without a hash."""

import shutil

import libclash
from helpers.project_files import unchecked, versions, write


def test_entries_without_hashes(index):
    (wheel,) = index.folder.rglob("pure-*.whl")
    shutil.copy(wheel, ".")
    text = f"""
        version: 6
        environments:
          default:
            channels: []
            packages:
              linux-64:
              - pypi: ./{wheel.name}
              - pypi: .
        packages:
        - pypi: ./{wheel.name}
          name: pure
          version: '1.0'
        - pypi: .
          name: app
          version: '0'
    """
    report = libclash.check(write("pixi.lock", text))
    assert versions(report) == {"pure": "1.0"}
    assert unchecked(report) == {"app"}
