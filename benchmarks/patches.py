"""How many of the maintainers' bounds `--bounds` finds, on builds that conda-forge's repodata patches have mended.

Each patch gives a failing import, a failing load or a broken ABI as its reason. A package file is judged by its own
metadata, which the patch has not touched. Usage: patches.py check|smoke [NAME ...]. It downloads some gigabytes.
"""

import re
import sys

import libclash
from libclash.installs.resolve import conda, download
from libclash.model.platforms import parse_platform

PATCHES = [
    # The build, its Python, the requirement, and the first version that the patch rules out.
    ("pyopenssl-22.0.0-pyhd8ed1ab_1.tar.bz2", "3.10", "cryptography", "39"),
    ("pyopenssl-21.0.0-pyhd8ed1ab_0.tar.bz2", "3.10", "cryptography", "39"),
    ("leveldb-1.23-h0b3b9e0_1.conda", "3.11", "snappy", "1.2"),
    ("openexr-3.1.5-he0ac6c6_0.tar.bz2", "3.11", "imath", "3.1.7"),
    ("lcms2-2.14-h6ed2654_0.tar.bz2", "3.11", "libtiff", "4.5"),
    ("ipopt-3.14.4-h7ede334_0.tar.bz2", "3.11", "metis", "5.1.1"),
    ("fenics-ufl-2019.1.0-py311h38be061_38.conda", "3.11", "setuptools", "82"),
    ("polyagamma-2.0.2-py311h9ecbd09_0.conda", "3.11", "numpy", "2.4.0"),
    ("sphinx-autosummary-accessors-2023.4.0-pyhd8ed1ab_1.conda", "3.12", "sphinx", "9"),
    ("pytables-3.9.1-py310h374b01c_0.conda", "3.10", "c-blosc2", "2.13"),
    ("nbconvert-core-7.16.4-pyhd8ed1ab_1.conda", "3.11", "mistune", "3.1"),
    ("anaconda-client-1.13.0-pyh29332c3_1.conda", "3.11", "setuptools", "82"),
    ("flax-0.6.1-pyhd8ed1ab_1.conda", "3.10", "jax", "0.4.14"),
    ("nbconvert-5.6.1-pyhd8ed1ab_2.tar.bz2", "3.9", "jinja2", "3"),
    ("aesara-base-2.8.9-py39hf3d152e_0.tar.bz2", "3.9", "numpy", "1.26"),
]


def fetched(file_name):
    records = conda.records_of(file_name.rsplit("-", 2)[0], (), parse_platform("linux-64"))
    return download.download_one(conda.ref_of(next(each for each in records if each.file_name == file_name)))


def main():
    command, *wanted = sys.argv[1:] or ["smoke"]
    for file_name, python, requirement, first_bad in PATCHES:
        if wanted and not any(name in file_name for name in wanted):
            continue
        try:
            report = getattr(libclash, command)(fetched(file_name), bounds=True, python=python)
        except libclash.LibclashError as error:
            print(f"{file_name}: {str(error)[:300]}", flush=True)
            continue
        loose = {each.id.split(":", 2)[2]: each for each in report.findings or () if each.rule == "loose-pin"}
        upper = loose.pop(f"{requirement}:upper", None)
        found = re.search(r"fails beside \S+ (\S+),", upper.message)[1] if upper else None
        print(f"{file_name}: {requirement} <{first_bad} in the patch, <{found} found. Also: {list(loose)}", flush=True)
        for entry in report.bounds or ():
            if entry.requirement == requirement:
                print(
                    f"    good {' '.join(entry.good)}; bad {' '.join(entry.bad)}; ran {' '.join(entry.ran)}", flush=True
                )


if __name__ == "__main__":
    main()
