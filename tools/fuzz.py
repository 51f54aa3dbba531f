"""Fuzz the table reader or `kdml.load` with atheris (``pip install atheris``).

    python tools/fuzz.py table -max_total_time=600
    python tools/fuzz.py model -max_total_time=600

Further arguments go to libFuzzer. Every input must end in a result or in an error of kdml's own,
within the limits below. One that does not is saved in build/fuzz; give its path to run it again.
"""

import gzip
import importlib
import io
import pkgutil
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import atheris
import pandas as pd

# kdml's own code is instrumented as it is imported, so that coverage guides the search.
FOLLOWED = ["_io", "_table", "_storage", "_cases", "_learners", "_core"]
with atheris.instrument_imports(include=[f"kdml.{part}" for part in FOLLOWED]):
    import kdml
    from kdml import KDMLClassifier, KDMLRegressor, load, read_table
    from kdml.exceptions import ReadError

    # kdml imports much only when it is needed, which would be too late.
    for module in pkgutil.walk_packages(kdml.__path__, "kdml."):
        if module.name.split(".")[1] in FOLLOWED:
            importlib.import_module(module.name)

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
LIMITS = {"max_len": 32_768, "timeout": 20, "rss_limit_mb": 2048}  # bytes, seconds, megabytes
# A random change to a ZIP archive only breaks its checksum. So an input may also be an archive's
# members, unpacked: each is this mark, a name, a line break and the contents.
MEMBER = b"\n@member "

UNTIDY = """Loans, March
id,amount,rate,opened,wait,town,Bewilligt
,USD,%,date,hours,name,answer
K1,"$1,250.50",5%,2021/03/01 3:00 PM GMT+2,8:30,York,ja
K2,$56.7M,7.5%,Sep-63,"2 days, 6:00",york.,nein
K3,($5),NA,44931,-,="007",ja
K4,$ -,1%,13/02/24,6:00 PM,Bath,nein
K5,$7,2%,1 Mar 2024,0:10,Bath,ja
K6,$8,3%,2024-03,0:20,York,nein
Total,,18.5%,,,,
"""
DIALECTS = [
    b'item,born,time,Bewilligt\n"27\\" wide",14/03/41,45:00,NA\n"b",13/01/04,1:02:10,EU\n',
    b"'year';'type';'Bewilligt'\n'2009-10';'AA';'ja'\n'2010-11';'Aa';'O\\'Neil'\n",
    b"x y Bewilligt\n 1.5  2 ja\n 3.5  4 nein\n",
]


def unpack(archive: bytes) -> bytes:
    """Return a ZIP archive as an input whose members the fuzzer can change."""
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        names = [name for name in members.namelist() if "theme" not in name]
        return b"".join(MEMBER + name.encode() + b"\n" + members.read(name) for name in names)


def to_file(data: bytes) -> bytes:
    """Return the file that an input stands for."""
    if not data.startswith(MEMBER):
        return data
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for member in data.split(MEMBER)[1:]:
            name, _, contents = member.partition(b"\n")
            archive.writestr(zipfile.ZipInfo(name.decode("latin-1")[:200]), contents)
    return file.getvalue()


def table_seeds() -> list[bytes]:
    german = FIXTURES / "release1" / "loans_new.csv"
    workbook = german.with_suffix(".xlsx").read_bytes()
    frame = read_table(german, id="Nr", encoding="cp1252")[:4].assign(
        Bewilligt=pd.Categorical(list("abab"), ordered=True)
    )
    texts = [UNTIDY.encode(), UNTIDY.encode("utf-16"), german.read_bytes()[:400], *DIALECTS]
    return [*texts, gzip.compress(texts[0]), workbook, unpack(workbook), frame.to_parquet()]


def table_check() -> Callable[[Path], None]:
    """Return a check that reads a file to learn from, or as new rows, and encodes the result."""
    model = load(FIXTURES / "release1" / "from_csv.kdml")

    def check(path: Path) -> None:
        way = path.stat().st_size % 3  # one way an input, so that more inputs are tried
        with suppress(ReadError):
            if way == 0:
                model.schema_.encode(read_table(path, model=model))
            else:
                read_table(path, target="Bewilligt" if way == 1 else None)

    return check


def model_seeds() -> list[bytes]:
    """Return the fixtures of every format and estimator, and tiny models with awkward labels."""
    files = [path.read_bytes() for path in sorted(FIXTURES.rglob("*.kdml"))]
    days = pd.date_range("2024-03-28", periods=6, tz="Europe/Berlin")
    labels = pd.MultiIndex.from_arrays([days, days.tz_localize(None).to_period(), days.date])
    sizes = pd.Categorical(list("SMSLML"), list("SML"), ordered=True)
    X = pd.DataFrame({"day": days, "size": sizes, "town": list("aababb")}, labels)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        for estimator in (KDMLClassifier, KDMLRegressor):
            estimator(random_state=0).fit(X, [1, 1, 2, 2, 3, 3]).save(path)
            files.append(path.read_bytes())
    return [*files, *map(unpack, files)]


def model_check() -> Callable[[Path], None]:
    """Return a check that loads a file. kdml's own errors name it, and a case model must answer."""

    def check(path: Path) -> None:
        try:
            model = load(path)
        except ValueError as error:
            if str(path) not in str(error):
                raise
            return
        if isinstance(model, KDMLClassifier | KDMLRegressor):
            row = model.cases_[:1]
            model.predict(row)
            model.similar(row)

    return check


TARGETS = {"table": (table_seeds, table_check), "model": (model_seeds, model_check)}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    make_seeds, make_check = TARGETS[sys.argv[1]]
    corpus = ROOT / "build" / "fuzz" / sys.argv[1]
    corpus.mkdir(parents=True, exist_ok=True)
    seeds = make_seeds()
    for number, seed in enumerate(seeds):
        (corpus / f"seed{number}").write_bytes(seed)
    check = make_check()

    limits = LIMITS | {"max_len": max(LIMITS["max_len"], *map(len, seeds))}  # or seeds are cut
    arguments = [f"-{name}={limit}" for name, limit in limits.items()]
    arguments += [f"-artifact_prefix={corpus}-", *sys.argv[2:]]
    if all(argument.startswith("-") for argument in arguments):
        arguments.append(str(corpus))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input"

        def run(data: bytes) -> None:
            path.write_bytes(to_file(data))
            check(path)

        atheris.Setup([sys.argv[0], *arguments], run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
