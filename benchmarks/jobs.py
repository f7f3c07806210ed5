"""Ten jobs on public data, each given as a new user would give it: by its columns alone."""

from pathlib import Path

_MINILM = {"text": "text", "encoder": "sentence-transformers/all-MiniLM-L6-v2"}
JOBS = {
    "Adult": ("adult.csv", "income", "sex", {}),
    "Credit default": ("credit_default.csv.gz", "default payment", "SEX", {}),
    "ACS by sex": ("acs_income.csv.gz", "PINCP", "SEX", {}),
    "ACS by race": ("acs_income.csv.gz", "PINCP", "RAC1P", {}),
    "Dutch census": ("dutch.csv.gz", "occupation", "sex", {}),
    "Law school": ("law_school.csv", "pass_bar", "race", {}),
    "Medical cost": ("rand_medical_cost.csv.gz", "med", ["sex", "age"], {"cut": {"med": 730, "age": 40}}),
    "Biographies": ("bios_surgeon_nurse.csv.gz", "profession", "gender", _MINILM | {"split": "split"}),
    "ISEAR": (
        "isear.csv.gz",
        "emotion",
        "sex",
        _MINILM | {"group_by": "author", "drop": ["intensity", "age", "country"]},
    ),
    "Tweets": ("emoji_skewed.csv", "label", "dialect", _MINILM | {"split": "split"}),
}


def keys_of(job: str, folder: Path) -> dict:
    file, label, protected, more = JOBS[job]
    return {"data": str(folder.resolve() / file), "label": label, "protected": protected, **more}
