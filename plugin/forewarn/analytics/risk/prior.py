"""Loads and serializes the prior: the logistic models used until an institution has its own training data."""

import tomllib
from importlib import resources
from pathlib import Path

import msgspec
import numpy as np
import tomli_w

from forewarn.analytics.features.names import FEATURES_BY_TARGET, PredictionTarget
from forewarn.analytics.risk.logistic import INTERCEPT, LogisticModel
from forewarn.errors import ForewarnError

PRIOR_FILE_HEADER = """\
# A Forewarn prior, written by `forewarn prior fit`. docs/model-card.md explains each input.
# An input's weight on the log-odds slides from its first number to its second as the input `axis` goes from 0 to 1.

"""


class Prior(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    credit: str
    courses: tuple[str, ...]
    students: int
    formulas: dict[PredictionTarget, LogisticModel]


def load_prior(path: Path | None) -> Prior:
    """Loads and validates `path`, or the packaged prior if it is None."""
    file = path or resources.files("forewarn.analytics.risk") / "prior.toml"
    fix = "make it again with `forewarn prior fit`"
    try:
        prior = msgspec.convert(tomllib.loads(file.read_text(encoding="utf-8-sig")), Prior)
    except OSError as error:
        raise ForewarnError(f"Cannot read the prior {file} ({error.strerror}): check the `prior` setting.") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, msgspec.ValidationError) as error:
        raise ForewarnError(f"{file} is not a Forewarn prior ({error}): {fix}.") from error
    for target, feature_names in FEATURES_BY_TARGET.items():
        if not (formula := prior.formulas.get(target)):
            raise ForewarnError(f"The prior {file} has no formula for {target}: {fix}.")
        if unknown := sorted(set(formula.feature_names) - set(feature_names)):
            raise ForewarnError(f"The prior {file} weighs an input that Forewarn lacks ({unknown[0]}): {fix}.")
        if INTERCEPT not in formula.weights or not np.isfinite(list(formula.weights.values())).all():
            raise ForewarnError(f"The prior {file} lacks a `{INTERCEPT}` weight or has one that is no number: {fix}.")
    return prior


def serialize_prior(prior: Prior) -> str:
    """Formats `prior` as TOML with one line per weight."""
    metadata = {"credit": prior.credit, "courses": prior.courses, "students": prior.students}
    text = PRIOR_FILE_HEADER + tomli_w.dumps(metadata)
    for target, formula in prior.formulas.items():
        table_name = f"formulas.{target}"
        text += (
            f'\n[{table_name}]\nusual_rate = {formula.usual_rate}\naxis = "{formula.axis}"\n\n[{table_name}.weights]\n'
        )
        text += "".join(f"{feature} = [{first}, {last}]\n" for feature, (first, last) in formula.weights.items())
    return text
