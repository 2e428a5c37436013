"""Every error and warning on healthy conda-forge packages with native code, each alone with its dependencies."""

import collections

import libclash

PACKAGES = {
    "linux-64": "zlib libcurl libarchive libxml2 openssl sqlite hdf5 libtiff pillow numpy scipy h5py lxml git cairo "
    "libpq libprotobuf libboost libglib ncurses r-base pyzmq tk gsl readline libopenblas ffmpeg python",
    "linux-aarch64": "libcurl numpy pillow libxml2",
    "osx-arm64": "ncurses libcurl numpy pillow libarchive python",
    "osx-64": "sqlite libcurl numpy",
    "win-64": "pywin32 libcurl numpy pillow libarchive openssl python",
}


def main() -> None:
    counts: collections.Counter[str] = collections.Counter()
    for platform, names in PACKAGES.items():
        for name in names.split():
            counts["packages"] += 1
            for finding in libclash.check(conda=name, platform=platform).findings or ():
                counts[f"{finding.severity}s"] += 1
                if finding.severity != "note":
                    print(f"{platform} {name}: {finding.severity} {finding.id}\n{finding.message}\n", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
