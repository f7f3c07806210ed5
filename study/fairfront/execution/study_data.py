"""A study's data in the driver, which lets go of it once Ray has it, so that a node holds it only once."""

from fairfront.spec.data import load_study_data
from fairfront.spec.schema import StudySpec
from fairfront.store import definition
from fairfront.store.record import StudyRecord
from fairfront_train.datasets.dataset import Dataset
from fairfront_train.datasets.load import LoadedData


class StudyData:
    def __init__(self, spec: StudySpec, *, quiet: bool = False) -> None:
        self._loaded: LoadedData | None = load_study_data(spec, quiet=quiet)

    @property
    def loaded(self) -> LoadedData:
        assert self._loaded is not None, "The data has been handed over."
        return self._loaded

    def hand_over(self, record: StudyRecord, spec: StudySpec) -> Dataset:
        """The arrays. A later call, for a Ray that is started again, reads them anew."""
        loaded, self._loaded = self._loaded, None
        if loaded is None:
            loaded = load_study_data(spec, quiet=True)
            definition.check_same_data(record, loaded)
        return loaded.dataset
