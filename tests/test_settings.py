import re
import tomllib
from pathlib import Path

import pytest

from forewarn.course import Course
from forewarn.errors import ForewarnError
from forewarn.settings import Settings, load_settings, load_toml_struct

CONFIG_DIRECTORY = Path(__file__).parent.parent / "config"


def write_uncommented_example(name, directory):
    """Copy the example file `name` to `directory` with its settings uncommented."""
    file = directory / name
    file.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", (CONFIG_DIRECTORY / name).read_text()))
    return file


def test_example_lists_every_setting_and_environment_overrides_it(tmp_path, monkeypatch):
    file = write_uncommented_example("forewarn.toml", tmp_path)
    monkeypatch.setenv("FOREWARN_CONFIG", str(file))
    monkeypatch.setenv("FOREWARN_WEB_WORKERS", "5")
    settings = load_settings()
    assert set(tomllib.loads(file.read_text())) == set(Settings.__struct_fields__)
    assert (settings.web_workers, settings.home) == (5, tmp_path / "home")
    assert settings.public_url == "https://forewarn.example.edu"


def test_the_example_course_loads(tmp_path):
    course = load_toml_struct(write_uncommented_example("course.toml", tmp_path), Course)
    assert (course.key, course.target.mark) == ("stat101-2027s", 50)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pubilc_url = 'https://a.example'", "unknown field `pubilc_url`"),
        ("web_workers = 0", "web_workers"),
        ("smtp_url = 'mail.example'", "`smtp_url` must be"),
        ("smtp_url = 'smtp://mail.example'", "`mail_from` must be"),
        ("not toml", "is not TOML"),
    ],
)
def test_invalid_setting_is_reported(tmp_path, line, cause):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "forewarn.toml").write_text(line)
    with pytest.raises(ForewarnError, match=cause):
        load_settings()
