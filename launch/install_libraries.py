"""Installs DGL or gensim on a Python for which pip finds no build of them.

    python launch/install_libraries.py dgl gensim

It needs nothing but pip, and leaves alone a library that is installed already.
"""

import argparse
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from importlib.util import find_spec
from pathlib import Path


def _pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def _install_dgl() -> None:
    """DGL's last wheel is for Python 3.12, but its core is a C library that ctypes loads.

    Only a Cython shortcut to that library is bound to 3.12, and DGL goes on without it.
    """
    wheel = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", "dgl>=2.1"]
    _pip("install", "--target", sysconfig.get_path("platlib"), *wheel)


def _install_gensim() -> None:
    """gensim's source archive holds C files from a Cython too old for Python 3.14.

    Its last wheel holds the same files from a newer Cython, so those are the ones to compile.
    """
    if sys.version_info < (3, 14):
        return _pip("install", "gensim>=4.4")
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--no-deps", "--dest", folder, "gensim==4.4.0"]
        _pip(*download, "--no-binary=gensim")
        _pip(*download, "--only-binary=:all:", "--python-version=3.13")
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        source = next(Path(folder).glob("*/setup.py")).parent
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wheel.extractall(source, [n for n in wheel.namelist() if n.endswith((".c", ".cpp"))])
        _pip("install", source)


def main() -> None:
    installers = {"dgl": _install_dgl, "gensim": _install_gensim}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("libraries", nargs="+", choices=installers)
    for name in parser.parse_args().libraries:
        try:
            if find_spec(name) is None:
                installers[name]()
        except subprocess.CalledProcessError:
            sys.exit(f"pip could not install {name}. Its own message is above.")


if __name__ == "__main__":
    main()
