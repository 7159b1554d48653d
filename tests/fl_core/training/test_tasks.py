"""Tasks, and the figures of an evaluation."""

import math

import numpy as np
import pytest
import torch
from sklearn import metrics as sk
from torch import nn

from fl_core import (
    Aggregate,
    Dataset,
    DataSource,
    Infeasible,
    InputError,
    Measurement,
    Metric,
    Model,
    Rule,
    Settings,
    run_trial,
)
from tests.trials import SMALL, digits, metric, result_of, reverse


class Line(DataSource):
    def load(self, files):
        x = np.random.default_rng(0).normal(size=(600, 3))
        y = x @ [1, -2, 0.5] + 0.25
        return Dataset(x[:500], y[:500], x[500:], y[500:], continuous=True)


class Counting(DataSource):
    """Each token is one more than the last. Id 0 pads the end."""

    def load(self, files):
        x = (np.arange(300)[:, None] + np.arange(6)) % 7 + 1
        x[::2, 4:] = 0
        return Dataset(x[:240], np.zeros(240), x[240:], np.zeros(60), tokens=True, padding=0)


class Bigram(Model):
    def build_for(self, problem):
        return nn.Embedding(problem.vocabulary, problem.vocabulary)


class Confidence(Metric):
    higher_is_better = False

    def measure(self, evaluation):
        return float(evaluation.outputs.softmax(dim=1).amax(dim=1).mean())


class Reporting(Rule):
    def combine(self, updates, context):
        figures = {"mean": context.round, "last": Measurement(context.round, last=True, higher_is_better=True)}
        return Aggregate(updates.mean, metrics=figures)


for piece in (Line, Counting, Bigram, Confidence, Reporting):
    piece.name = piece.__name__.lower()
REGRESSION = {"dataset": Line(), "task": "regression", "model": "logreg", "lr": 0.1}
LANGUAGE = {"dataset": Counting(), "task": "next_token", "model": Bigram(), "lr": 5, "batch_size": 10}


def last(result, name):
    return metric(result, name)[-1]


def test_the_figures_of_a_classifier_are_scikit_learns():
    result, data = run_trial(SMALL | {"metrics": [Confidence()]}), digits()
    scores = result.model()(torch.tensor(data.x_test)).detach().double().softmax(dim=1).numpy()
    answers = scores.argmax(axis=1)
    assert result.final_accuracy == sk.accuracy_score(data.y_test, answers)
    assert last(result, "macro_f1") == pytest.approx(sk.f1_score(data.y_test, answers, average="macro"))
    assert last(result, "auc") == pytest.approx(sk.roc_auc_score(data.y_test, scores, multi_class="ovr"))
    by_class = [last(result, f"class_accuracy.{label}") for label in range(10)]
    assert by_class == pytest.approx(sk.recall_score(data.y_test, answers, average=None))
    assert last(result, "confidence") == pytest.approx(scores.max(axis=1).mean())
    assert result.metric_info["confidence"].higher_is_better is False


def test_a_figure_is_a_mean_or_a_last_value():
    result = result_of(defense=Reporting())
    assert (metric(result, "mean"), metric(result, "last")) == ([2, 5], [3, 6])
    assert [result.metric_info[name].higher_is_better for name in ("mean", "last")] == [None, True]


def test_regression_finds_the_line_under_attack():
    result = run_trial(REGRESSION | {"defense": "comed", "attack": reverse(10), "rounds": 200})
    layer = result.model()[-1]
    assert [*layer.weight[0].tolist(), layer.bias.item()] == pytest.approx([1, -2, 0.5, 0.25], abs=1e-3)
    assert math.isnan(result.final_accuracy)


def test_the_figures_of_a_regression_are_scikit_learns():
    result, data = run_trial(REGRESSION | {"rounds": 3}), Line().load(None)
    answers = result.model()(torch.tensor(data.x_test)).detach()
    expected = [f(data.y_test, answers) for f in (sk.root_mean_squared_error, sk.mean_absolute_error, sk.r2_score)]
    assert [last(result, name) for name in ("rmse", "mae", "r2")] == pytest.approx(expected, rel=1e-5)


def test_next_token_learns_to_count_and_passes_over_padding():
    result = run_trial(LANGUAGE | {"defense": "krum", "attack": "sign_flip", "rounds": 20, "clients": 7})
    assert result.final_accuracy == 1
    assert 1 < last(result, "perplexity") == pytest.approx(math.exp(result.rounds[-1]["test_loss"]))
    assert result.model()(torch.arange(1, 8)).argmax(dim=1).tolist() == [2, 3, 4, 5, 6, 7, 1]


class Ending(Model):
    form: str

    def build_for(self, problem):
        if self.form == "positive":
            return nn.Sequential(nn.Linear(3, 1), nn.Softplus())
        size = problem.vocabulary
        return nn.Sequential(
            nn.Embedding(size, 4), nn.TransformerEncoderLayer(4, 1, 4, batch_first=True), nn.Linear(4, size)
        )


@pytest.mark.parametrize(
    ("settings", "form", "cause"), [(REGRESSION, "positive", "never answers below zero"), (LANGUAGE, "", "reads ahead")]
)
def test_a_model_that_does_not_suit_the_task_is_refused(settings, form, cause):
    Ending.name = "ending"
    with pytest.raises(InputError, match=cause):
        run_trial(settings | {"model": Ending(form=form)})


@pytest.mark.parametrize(
    "needy", [{"attack": "label_flip"}, {"defense": "guided_tailor"}, {"mu": 0.5}, {"metrics": ["auc"]}], ids=str
)
def test_a_piece_that_needs_classes_says_so(needy):
    with pytest.raises(Infeasible, match="needs classes, and task = regression has none"):
        Settings.parse(REGRESSION | needy).check()


@pytest.mark.parametrize(
    ("settings", "worst"),
    [
        ({}, {"macro_f1": 0, "auc": 0}),
        (REGRESSION, {"rmse": math.inf, "r2": -math.inf}),
        (LANGUAGE, {"perplexity": math.inf}),
    ],
    ids=["classes", "quantities", "tokens"],
)
def test_a_diverged_run_has_the_worst_of_every_figure(settings, worst):
    result = run_trial(settings | {"attack": "nonfinite", "rounds": 3})
    assert result.status == "diverged" and {name: last(result, name) for name in worst} == worst
