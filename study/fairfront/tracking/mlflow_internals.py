"""The two things that a study's own MLflow database needs, and that MLflow's client does not offer.

tests/tracking/test_local_store.py fails if either stops working.
"""

import sqlite3

from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from fairfront.tracking.target import ARTIFACTS


def ensure_schema(uri: str, artifacts: str) -> bool:
    """Creates the tables if there are none, and returns whether they are those of this MLflow.

    A client checks this only once in each process.
    """
    try:
        SqlAlchemyStore(uri, artifacts)
    except MlflowException as error:
        if "database schema" not in str(error):
            raise
        return False
    return True


def relocate_artifacts(connection: sqlite3.Connection, artifacts: str) -> None:
    """Points every experiment and run at the given folder. MLflow stores absolute locations."""
    locations = connection.execute("SELECT artifact_location FROM experiments").fetchall()
    roots = {"".join(location.rpartition(f"/{ARTIFACTS}")[:2]) for (location,) in locations if location}
    for old in roots - {"", artifacts}:
        if not old.startswith("file:"):
            continue
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                {"old": old, "new": artifacts},
            )
