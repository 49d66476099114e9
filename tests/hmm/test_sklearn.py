"""scikit-learn's estimator checks, and the reason for each that cannot apply to sequences."""

import numpy as np
import polars as pl
import sklearn
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import statewise as sw

WORDING = "the input is refused, but in words that name the place, not in scikit-learn's"
ONE_SEQUENCE = "a 1-D array is one sequence with one column"
NESTED = "nested plain lists could be rows or sequences, and are refused"
CANNOT_APPLY = {
    "check_complex_data": WORDING,
    "check_dtype_object": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_n_features_in_after_fitting": WORDING,
    "check_fit1d": ONE_SEQUENCE,
    "check_fit2d_predict1d": ONE_SEQUENCE,
}
ONLY_FOR = {
    "HMM": {
        "check_do_not_raise_errors_in_init_or_set_params": "given probabilities are checked at once, as they need no fit",
        "check_methods_sample_order_invariance": "the order of rows is the point",
        "check_methods_subset_invariance": "a row's answer depends on its neighbours",
    },
    "Scale": {"check_transformer_data_not_an_array": NESTED},
}


@parametrize_with_checks(
    [sw.HMM(n_init=1, max_iter=5), sw.prepare.Scale()],
    expected_failed_checks=lambda estimator: CANNOT_APPLY | ONLY_FOR[type(estimator).__name__],
)
def test_estimator_checks(estimator, check):
    check(estimator)


X = np.repeat([0.0, 4, 0, 4], 50)[:, None] + np.random.default_rng(0).standard_normal((200, 2))


def test_a_search_shows_the_names_of_the_columns():
    search = GridSearchCV(sw.HMM(n_init=1), {"states": [1, 2]}, cv=2).fit(pl.DataFrame(X, schema=["a", "b"]))
    assert search.best_params_ == {"states": 2} and search.feature_names_in_.tolist() == ["a", "b"]
    assert not hasattr(search.best_estimator_.fit(X), "feature_names_in_")


def test_lengths_can_be_routed_to_every_step():
    with sklearn.config_context(enable_metadata_routing=True):
        step = sw.prepare.Difference().set_fit_request(lengths=True).set_transform_request(lengths=True)
        model = sw.HMM(2, n_init=1).set_fit_request(lengths=True).set_score_request(lengths=True)
        score = make_pipeline(step, model).fit(X, lengths=[100, 100]).score(X, lengths=[100, 100])
    direct = sw.HMM(2, n_init=1, prepare="difference").fit(X, lengths=[100, 100])
    assert score == direct.score(X, lengths=[100, 100])
