import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGED_DIRECTORIES = {
    "plugin/forewarn": "forewarn",
    "templates": "forewarn/templates",
    "migrations": "forewarn/migrations",
}


def test_wheel_contains_every_file_and_works_outside_the_checkout(tmp_path):
    source, install_directory = tmp_path / "source", tmp_path / "site"
    for directory in PACKAGED_DIRECTORIES:
        shutil.copytree(ROOT / directory, source / directory, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{wheel_path}/{file.relative_to(source / directory)}"
        for directory, wheel_path in PACKAGED_DIRECTORIES.items()
        for file in (source / directory).rglob("*")
        if file.is_file()
    }
    build_command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build_command, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
        wheel.extractall(install_directory)

    script = (
        "from forewarn.web.app import create_app; from forewarn.settings import load_settings;"
        "app = create_app(load_settings()); print(app.template_folder, app.test_client().get('/admin/sign-in').status)"
    )
    environment = os.environ | {"PYTHONPATH": str(install_directory)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert output == f"{install_directory}/forewarn/templates 200 OK\n"
