"""Real virtual environments and editable installs, made without the network."""

import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path


def make_venv(folder):
    """An environment that borrows pytest, pip and setuptools from the one running the tests."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site_packages(folder) / "zz_tools.pth").write_text(sysconfig.get_path("purelib") + "\n")
    script = folder / "bin/pytest"
    script.write_text(f"#!{folder}/bin/python\nimport sys, pytest\nsys.exit(pytest.main())\n")
    script.chmod(0o755)
    return folder


def site_packages(venv):
    return next(Path(venv).glob("lib/*/site-packages"))


def install_editable(venv, project, style):
    """Write what pip leaves behind for the package `calc` in `project/src`."""
    packages = site_packages(venv)
    if style == "pth":
        (packages / "__editable__.calc-1.pth").write_text(f"{project}/src\n")
        return
    name = "__editable___calc_1_finder" if style == "setuptools" else "_calc_editable_loader"
    (packages / "calc.pth").write_text(f"import {name}\n")
    (packages / f"{name}.py").write_text(
        "import sys\n"
        "from importlib.util import spec_from_file_location\n"
        f"MAPPING = {{'calc': {str(project / 'src/calc')!r}}}\n"
        "class Finder:\n"
        "    @classmethod\n"
        "    def find_spec(cls, name, path=None, target=None):\n"
        "        if name in MAPPING:\n"
        "            return spec_from_file_location(name, MAPPING[name] + '/__init__.py')\n"
        "sys.meta_path.append(Finder)\n"
    )


def make_wheel(folder, name, code):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        info = f"{name}-1.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")
    return path
