"""A built wheel, and a git URL, each install outside the checkout and do the main job."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed")


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def extract(requirement, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    install = ("uv", "run", "-q", "--isolated", "--no-project", "--python", sys.executable)
    job = (
        "shapecall extract examples/invoice.txt --schema examples/invoice.py:Invoice -m local:tiny"
    )
    return run(*install, "--with", requirement, *job.split(), cwd=folder)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    built = run("uv", "build", "--wheel", "--out-dir", folder, cwd=ROOT)
    assert built.returncode == 0, built.stderr
    [path] = folder.glob("*.whl")
    return path


def test_the_wheel_is_typed_and_licensed(wheel):
    assert {"py.typed", "LICENSE"} <= {
        Path(name).name for name in zipfile.ZipFile(wheel).namelist()
    }


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_main_job_runs(origin, wheel, tmp_path):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    url = wheel.as_uri() if origin == "wheel" else f"git+{ROOT.as_uri()}"
    done = extract(f"shapecall[local] @ {url}", tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["total"] == 1250.5


def test_a_missing_extra_is_one_line(wheel, tmp_path):
    done = extract(str(wheel), tmp_path)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "local" in line) == (2, True)
