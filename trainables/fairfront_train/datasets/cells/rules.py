"""The versions of the rules by which cells are read. A study and its models keep the one they began with.

A change that gives the same file other splits or inputs needs a new version, and a switch here.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    version: int

    @property
    def keeps_codes_apart(self) -> bool:
        """Whether 038 and 38 differ in a column that is declared categorical, and as `group_by` ids."""
        return self.version >= 2

    @property
    def knows_record_numbers(self) -> bool:
        """Whether a column such as `patient_nbr` is an identifier."""
        return self.version >= 2

    @property
    def knows_signs(self) -> bool:
        """Whether + is the positive class beside -."""
        return self.version >= 2

    @property
    def fixes_centuries(self) -> bool:
        """Whether two-digit years fall in a fixed span, and not within 50 years of today."""
        return self.version >= 2

    @property
    def names_class_labels(self) -> bool:
        """Whether a Hugging Face `ClassLabel` is read as its names."""
        return self.version >= 2

    @property
    def reads_whole_encoders(self) -> bool:
        """Whether sentence-transformers defines an encoder, with its prompt, its length and every step."""
        return self.version >= 3

    @property
    def knows_more_dates(self) -> bool:
        """Whether 21Jul2023, 07/2023 and 2023Q3 are dates, and 072023 and 23-07-21 need a `date_format`."""
        return self.version >= 3

    @property
    def cuts_as_written(self) -> bool:
        """Whether 0.7 stored as float32 reaches a `cut` at 0.7."""
        return self.version >= 3

    @property
    def knows_survey_headers(self) -> bool:
        """Whether several rows below the header may belong to it, as in the exports of surveys."""
        return self.version >= 3

    @property
    def knows_regression(self) -> bool:
        """Whether a label that is plainly continuous is predicted as a number."""
        return self.version >= 3

    @property
    def knows_ngrams(self) -> bool:
        """Whether a text with no `encoder` is read as n-grams, and not by the LSTM."""
        return self.version >= 3


FIRST = Rules(1)
"""The rules of whatever was stored without a version."""
LATEST = Rules(3)
