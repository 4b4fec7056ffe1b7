import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

from training.ibrf import ImprovedBalancedRandomForest


@parametrize_with_checks([ImprovedBalancedRandomForest(n_estimators=20)])
def test_it_is_a_scikit_learn_estimator(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def imbalanced():
    return make_classification(6000, weights=[0.93], flip_y=0.03, random_state=0)


def test_each_tree_draws_its_own_share_of_the_rarer_class(imbalanced):
    forest = ImprovedBalancedRandomForest(60, m=0.4, d=0.2, weighting="same", random_state=0)
    roots = np.array([tree.tree_.value[0, 0] for tree in forest.fit(*imbalanced).estimators_])
    # Drawn with share alpha and then weighted by alpha, a class has weight alpha squared.
    alpha = np.sqrt(roots[:, 1]) / np.sqrt(roots).sum(axis=1)
    assert (alpha.min(), alpha.max()) == pytest.approx((0.3, 0.5), abs=0.02)


def test_no_tree_lacks_a_class():
    forest = ImprovedBalancedRandomForest(200, m=0.5, d=1, random_state=0)
    forest.fit(np.arange(6).reshape(-1, 1), [0, 0, 0, 0, 0, 1])
    assert all(tree.tree_.value[0].min() > 0 for tree in forest.estimators_)


def test_probabilities_are_calibrated_and_do_not_depend_on_the_jobs(imbalanced):
    features, outcomes = imbalanced

    def predicted(**options):
        forest = ImprovedBalancedRandomForest(60, random_state=0, **options)
        return forest.fit(features[:3000], outcomes[:3000]).predict_proba(features[3000:])[:, 1]

    assert predicted().mean() == pytest.approx(outcomes[3000:].mean(), abs=0.015)
    assert predicted(calibrate=False).mean() > 1.5 * outcomes.mean()
    assert (predicted(n_jobs=2) == predicted()).all()
