"""Public conda-forge incidents as real packages, each beside its healthy twin. The expectations are model-labelled."""

import json

import pytest

from helpers.channels import by_id
from helpers.command import findings, report
from libclash.installs.resolve import download, releases
from libclash.model.install_set import Target
from libclash.model.platforms import PLATFORMS
from libclash.model.pythons import host_python


def package(file_name):
    listed = releases.conda_releases(file_name.rsplit("-", 2)[0], Target(PLATFORMS["linux-64"], host_python()))
    (ref,) = (release.ref for release in listed if release.ref.file_name == f"{file_name}.conda")
    return download.download_one(ref)


def test_libxml2_changed_its_soname_within_libarchives_pin():
    """conda-forge-repodata-patches-feedstock, pull request 999."""
    libarchive = package("libarchive-3.7.7-h4585015_3")
    found = by_id(report("check", libarchive, package("libxml2-2.14.0-h8d12d68_0"), "--deps", exits=1))
    assert "`libxml2 >=2.13.5,<3.0a0` lets in libxml2 2.14.0" in found["missing-library:libarchive:libxml2"]["message"]
    assert findings(report("check", libarchive, package("libxml2-2.13.7-h8d12d68_0"), "--deps")) == []
    found = by_id(report("check", libarchive, "--bounds"))
    assert 'new: "libxml2 >=2.13.5,<2.14.0a0"' in found["loose-pin:libarchive:libxml2:upper"]["remedy"]


@pytest.mark.parametrize(("last", "breaks"), [("h9fff704_0", True), ("hdb0a2a9_1", False)])
def test_snappy_dropped_an_overload_under_one_soname(last, breaks):
    """arrow-cpp-feedstock, issue 1365. Only the first build of 1.1.10 admits 1.2.0."""
    document = report("gate", package("snappy-1.2.0-hdb0a2a9_1"), "--baseline", package(f"snappy-1.1.10-{last}"))
    assert ("snappy::RawCompress(" in json.dumps(document["findings"])) == breaks
    assert document["passed"] != breaks


def test_ncurses_names_its_own_libraries_by_the_prefix_placeholder():
    assert findings(report("check", "--conda", "ncurses=6.5", "--platform", "osx-arm64")) == []
