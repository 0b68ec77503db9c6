"""A project whose one kernel is only declared, so that no worker has to list it."""

from dataclasses import replace

import gemmbench
from gemmbench.workflows.config import Config
from gemmbench.workflows.project import Project
from gemmbench.workflows.request import Request
from gemmbench.workflows.suites import DeclaredSuite


def project_with(folder, **declared):
    spec = replace(gemmbench.kernel(name="mine")(lambda a, b: a @ b).spec, **declared)
    project = Project(Config(folder / "results", None, {}), Request())
    project.suites = [DeclaredSuite(folder / "kernels.py", [spec], {})]
    return project
