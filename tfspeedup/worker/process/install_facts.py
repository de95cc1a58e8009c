"""Describes the TensorFlow that this process has imported, and what is installed beside it."""

from __future__ import annotations

import importlib.metadata
import platform
import site
from pathlib import Path

import tensorflow as tf

from tfspeedup.worker.process.channel import Message

REPORTED_PACKAGES = (
    *("keras", "tf-keras", "numpy", "protobuf"),
    *("ml-dtypes", "wrapt", "gast", "optree", "ai-edge-litert"),
)


def install_facts() -> Message:
    versions = {"tensorflow": tf.__version__, "python": platform.python_version()}
    for package in REPORTED_PACKAGES:
        for name in (package, f"{package}-nightly"):
            for found in importlib.metadata.distributions(name=name):
                versions.setdefault(package, found.version)
    home = Path(tf.__file__).resolve().parents[1]
    own = [*home.glob("tensorflow*.dist-info"), *home.glob("tf_nightly*.dist-info")]
    return {
        "versions": versions,
        "cuda_build": bool(tf.sysconfig.get_build_info().get("is_cuda_build")),
        # Folder names hold each package's version, and reading them is quick.
        "contents": [
            tf.version.GIT_VERSION,
            tf.version.COMPILER_VERSION,
            *sorted(p.name for folder in {home, *_site_folders()} for p in folder.glob("*-info")),
            *(line for info in sorted(own) for line in _native_libraries(info)),
        ],
        "home": str(home),
        "published": home.name == "site-packages"
        and not _has_replaced_packages(home)
        and bool(own)
        and not any((info / "direct_url.json").exists() for info in own),
    }


def _has_replaced_packages(home: Path) -> bool:
    def names(folder: Path) -> set[str]:
        return {path.name.partition("-")[0].lower() for path in folder.glob("*.dist-info")}

    return any(names(home) & names(folder) for folder in _site_folders() if folder != home)


def _site_folders() -> list[Path]:
    return [Path(folder).resolve() for folder in site.getsitepackages()]


def _native_libraries(info: Path) -> list[str]:
    """List them with their hashes, which tell two builds of one version apart."""
    listing = importlib.metadata.Distribution.at(info).read_text("RECORD") or ""
    return [line for line in listing.splitlines() if "libtensorflow" in line or "_pywrap" in line]


def gpu_names() -> list[str]:
    details = tf.config.experimental.get_device_details
    cards = tf.config.list_physical_devices("GPU")
    return [details(card).get("device_name", "GPU") for card in cards]
