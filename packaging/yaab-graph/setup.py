"""Builds yaab-graph with the metadata and the extensions of yaab-sdk."""

import runpy
import tomllib
from pathlib import Path

from setuptools import setup

shared = tomllib.loads(Path("shared/pyproject.toml").read_text("utf-8"))
project = shared["project"]
extras = project["optional-dependencies"]

setup(
    description=project["description"],
    classifiers=project["classifiers"],
    python_requires=project["requires-python"],
    install_requires=project["dependencies"],
    # The others are for working on a checkout.
    extras_require={name: extras[name] for name in extras if name not in ("dev", "test", "wheel")},
    package_data={"": shared["tool"]["setuptools"]["package-data"]["*"]},
    **runpy.run_path("shared/setup.py")["native_options"]("yaab_graph"),
)
