import numpy as np

import fairfront
from fairfront.store.record import load
from tests.support import small


def test_changing_test_rows_changes_no_suggestion_no_stopping_and_no_selection(tmp_path, finished):
    data = small.table()
    is_test = data["part"] == "test"
    data.loc[is_test, "hired"] = np.where(data.loc[is_test, "hired"] == "yes", "no", "yes")
    data.loc[is_test, "sex"] = np.random.default_rng(0).permutation(data.loc[is_test, "sex"].to_numpy())
    folder = small.create(tmp_path, data, trials=12, confirm_seeds=1).folder
    small.work_through(folder)

    def choices(study):
        results = load(study)
        return (
            [(t.params, t.curves, t.dev_scores, bool(t.test), len(t.retrained)) for t in results.trials],
            [trial.number for trial in results.front],
            results.recommended.number,
            fairfront.export(study, where="gap<=0.3", out=tmp_path / "model")["number"],
            small.substance(study)["models"],
        )

    assert choices(folder) == choices(finished)
    assert load(folder).baseline.test["accuracy"] < 0.3 < 0.7 < load(finished).baseline.test["accuracy"]
