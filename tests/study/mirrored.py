"""Checks through MLflow's own client that a mirror agrees with the record."""

from mlflow import MlflowClient

from fairfront.record import load


def assert_mirror_agrees(folder, uri=None):
    results = load(folder)
    client = MlflowClient(uri or f"sqlite:///{folder / 'mlflow.db'}")
    everything = client.search_experiments()
    experiments = [found.experiment_id for found in everything if results.id in found.tags.values()]
    assert len(experiments) == 1
    runs = client.search_runs(experiments, max_results=5000)
    assert all(run.info.status != "RUNNING" for run in runs)
    trial_runs = [run for run in runs if "fairfront.trial" in run.data.tags]
    numbers = sorted(int(run.data.tags["fairfront.trial"]) for run in trial_runs)
    assert numbers == list(range(results.trials_wanted))
    on_front = {trial.number for trial in results.front}
    for run in trial_runs:
        trial = results.trials[int(run.data.tags["fairfront.trial"])]
        assert run.data.tags["pareto"] == str(trial.number in on_front).lower()
        assert {name: run.data.metrics[name] for name in trial.dev} == trial.dev
        assert {name: run.data.params[name].lower() for name in trial.params} == {
            name: str(value).lower() for name, value in trial.params.items()
        }
        for name, curve in trial.curves.items():
            (key,) = (key for key in run.data.metrics if key == f"epoch/{name}")
            history = sorted(client.get_metric_history(run.info.run_id, key), key=lambda point: point.step)
            assert [point.value for point in history] == curve
    return runs
