import pytest

from forewarn.analytics.features.names import PRIOR_FEATURES_BY_TARGET, WEIGHT_BOUNDS
from forewarn.analytics.risk.prior import load_prior, serialize_prior
from forewarn.errors import ForewarnError
from tests.support.classes import COURSE_LENGTH_DAYS, PRIOR, get_course_date, simulate_class
from tests.support.courses import write_course


def write_class_directory(builder, directory):
    datasets = {
        dataset_name: getattr(builder.records, dataset_name)
        for dataset_name in ("roster", "events", "assessments", "scores", "outcomes")
    }
    csv_texts = {
        dataset_name: table.write_csv(datetime_format="%Y-%m-%dT%H:%M:%SZ") for dataset_name, table in datasets.items()
    }
    return write_course(directory, {"end": str(get_course_date(COURSE_LENGTH_DAYS - 1))}, **csv_texts)


def test_the_bundled_prior_has_attribution_current_features_and_correct_weight_signs():
    assert "CC BY 4.0" in PRIOR.credit
    assert len(PRIOR.courses) == 12
    for question, feature_names in PRIOR_FEATURES_BY_TARGET.items():
        weights = PRIOR.formulas[question].weights
        assert PRIOR.formulas[question].feature_names == list(feature_names)
        assert PRIOR.formulas[question].axis == "evidence"
        for name in WEIGHT_BOUNDS.keys() & weights.keys():
            lower, upper = WEIGHT_BOUNDS[name]
            assert lower <= min(weights[name]) <= max(weights[name]) <= upper


def test_prior_fit_writes_a_prior_that_loads(forewarn, tmp_path):
    directory, output_path = write_class_directory(simulate_class(100), tmp_path / "course"), tmp_path / "prior.toml"
    forewarn("prior", "fit", directory, "--out", output_path, "--credit", 'A "simulated" class')
    prior = load_prior(output_path)
    assert (prior.credit, prior.courses, prior.students) == ('A "simulated" class', ("stat101",), 100)
    assert prior.formulas["performance"].weights["active_share"][0] < 0


def test_prior_fit_refuses_too_few_students(forewarn, tmp_path):
    directory, output_path = write_class_directory(simulate_class(20), tmp_path / "course"), tmp_path / "prior.toml"
    assert "takes 60 students" in forewarn("prior", "fit", directory, "--out", output_path, fails=True).stderr
    assert not output_path.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("credit =", "credit", "is not a Forewarn prior"),
        ("gap_rank", "shoe_size", "shoe_size"),
        ("base = [", "base = [nan, 0] # ", "no number"),
        ("base = [", "# base = [", "lacks a `base`"),
    ],
)
def test_an_invalid_prior_is_rejected_with_the_cause(tmp_path, old, new, message):
    (tmp_path / "prior.toml").write_text(serialize_prior(PRIOR).replace(old, new))
    with pytest.raises(ForewarnError, match=message):
        load_prior(tmp_path / "prior.toml")


def test_a_missing_prior_error_names_the_path(tmp_path):
    with pytest.raises(ForewarnError, match=r"Cannot read the prior .*nowhere\.toml"):
        load_prior(tmp_path / "nowhere.toml")
