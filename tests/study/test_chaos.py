from tests.study.chaos import chaos


def test_a_killed_driver_worker_and_mlflow_server_change_nothing(tmp_path):
    assert chaos(tmp_path, faults=3, seed=1) == {"driver": 1, "worker": 1, "mlflow server": 1}
