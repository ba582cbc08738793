import re
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from daozhang.config.mistakes import ANY, locations
from daozhang.config.settings import Settings
from tests.setup.support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_every_package_in_the_tree_is_shipped():
    setuptools = PYPROJECT["tool"]["setuptools"]
    found = {
        ".".join((package, *module.parent.relative_to(ROOT / folder).parts))
        for package, folder in setuptools["package-dir"].items()
        for module in (ROOT / folder).rglob("*.py")
    }
    assert sorted(setuptools["packages"]) == sorted(found)


def test_every_dependency_is_pinned_by_name_and_version_alone():
    lines = [x for x in (ROOT / "constraints.txt").read_text().splitlines() if x[:1] != "#"]
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+", line)] == []
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    project = PYPROJECT["project"]
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for wanted in map(Requirement, group):
            if wanted.name != "daozhang":
                assert pins[canonicalize_name(wanted.name)] in wanted.specifier


def test_the_configuration_page_lists_every_setting_and_no_other():
    page = (ROOT / "docs" / "configuration.md").read_text()
    documented = set()
    for section in page.split("\n## ")[1:]:
        table = re.search(r"`\[+([\w.]+)\]+`", section.partition("\n")[0])
        above = tuple(table[1].replace("NAME", ANY).split(".")) if table else ()
        if table or section.startswith("Top level"):
            for cell in re.findall(r"^\| (`[^|]+`) \|", section, re.MULTILINE):
                documented |= {(*above, name) for name in re.findall(r"`(\w+)`", cell)}
    known = set(locations(Settings))
    tables = {place[:end] for place in known for end in range(len(place))}
    assert documented == known - tables


def test_the_command_starts_without_loading_the_server_side():
    heavy = "{'sqlalchemy', 'temporalio', 'fastapi', 'polars', 'cryptography'}"
    script = f"import sys, daozhang.cli.main; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
