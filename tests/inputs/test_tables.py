import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from logitcheck.host.errors import CannotCheck
from logitcheck.inputs.tables import open_logits
from logitcheck.model.arrays import MAX_ROW
from logitcheck.model.precision import DTYPES

ROWS = [[1.5, -2.25, 3.0], [0.5, -np.inf, 1000.0]]
CLEAN = "1.5,-2.25,3\n0.5,-inf,1e3\n"


def read(path, key=None):
    tables, targets = open_logits(Path(path), key)
    (table,) = tables.values()
    return table.whole().tolist(), targets and targets.whole().ravel().tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.replace("\n", "\n\n,,\n"),
        "a,b,c\n" + CLEAN,
        "Run 7\n\nlogit_0,logit_1,logit_2\n" + CLEAN,
        "# saved by savetxt\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-inf", "-Infinity"),
        CLEAN.replace("-", "−"),
        '"1.5","-2.25","3"\n"0.5","-INF","1E3"\n',
        ",0,1,2\n0,1.5,-2.25,3\n1,0.5,-inf,1000\n",
        "id,a,b,c\nx,1.5,-2.25,3\ny,0.5,-inf,1000\n",
    ],
)
def test_text_as_people_save_it(here, text):
    assert read(here("rows.csv", text)) == (ROWS, None)


@pytest.mark.parametrize("header", ["a,b,c,label", "# a,b,c,label", "0,1,2,label"])
def test_a_target_column(here, header):
    assert read(here("a.csv", f"{header}\n1.5,-2.25,3,2\n0.5,-inf,1000,0\n")) == (ROWS, [2, 0])


@pytest.mark.parametrize(
    "text", ["logit\n1.5\n-2.25\n3\n", ",token_id,logit\n0,5,1.5\n1,9,-2.25\n2,7,3\n"]
)
def test_a_single_column_is_one_row(here, text):
    assert read(here("b.txt", text)) == (ROWS[:1], None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "1,5;2,5\n", "line 1, column 1: '1,5' is not a number. Write a decimal point"),
        ("a.csv", "1,2\n3\n", "line 2 has 1 values, but line 1 has 2"),
        ("a.csv", "1,,3\n", "line 1, column 2"),
        ("a.csv", "oops,2\n1,2\n", "'oops' is not a number"),
        ("a.csv", "1,2\n#NAME?,2\n", "'#NAME\\?' is not a number"),
        ("a.csv", "#DIV/0!,2\n1,2\n", "'#DIV/0!' is not a number"),
        ("a.csv", "#NAME?,#NAME?\n1,2\n", "line 1, column 1"),
        ("a.csv", "0,1,2\n" + CLEAN, "could be a header or logits"),
        ("a.csv", "0\n2.4\n1.1\n", "could be a header or logits"),
        ("a.csv", "0,2.4,1\n1,1.1,1\n2,0.2,1\n", "could be an index or logits"),
        ("a.csv", "a,b\n", "holds no numbers"),
        ("a.csv", "", "holds no numbers"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.csv", "0," * (MAX_ROW + 1), "past the limit"),
        ("a.json", "[[1, 2], [3]]", "rows differ in length"),
        ("a.json", "[1, null]", "Write a mask as"),
        ("a.json", "[1, true]", "got `bool`"),
        ("a.json", "[]", "no row of logits"),
        ("a.json", "3", "no row of logits"),
        ("a.json", "[1,", "is not JSON"),
        ("a.json", "[" * 40 + "1" + "]" * 40, "nested deeper than the limit of 32"),
        ("a.json", "[" * 10**6, "nested deeper than the limit of 32"),
        ("a.npy", pickle.dumps([1.0]), "cannot be read"),
        ("a.npy", "", "cannot be read"),
        ("a.npz", "text", "cannot be read"),
        ("a.safetensors", "text", "cannot be read"),
        ("a.pt", "", "Pickles are never read"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_what_cannot_be_read_names_the_cause(here, name, content, message):
    with pytest.raises(CannotCheck, match=message):
        read(here(name, content))


def test_json_forms(here):
    assert read(here("a.json", "\ufeff" + json.dumps([ROWS]))) == (ROWS, None)
    spelt = json.dumps({"logits": ROWS, "targets": [2, 0], "model": "m"})
    assert read(here("b.json", spelt.replace("-Infinity", '"-inf"'))) == (ROWS, [2, 0])


@pytest.mark.parametrize("shape", [(7,), (3, 40_000), (2, 3, 5), (3, 5000, 9), (4000, 3, 2, 4)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_binary_files_of_any_rank_and_order(here, shape, order):
    array = np.random.default_rng(0).normal(size=shape).astype(">f4", order=order)
    np.save("a.npy", array)
    np.savez_compressed("a.npz", anything=array, mask=np.ones(3, dtype=bool))
    save_file({"logits": np.ascontiguousarray(array, "<f4"), "other": np.ones(2)}, "a.safetensors")
    for name in ("a.npy", "a.npz", "a.safetensors"):
        assert read(name) == (array.reshape(-1, shape[-1]).tolist(), None)


def test_bfloat16_and_targets_in_safetensors(here):
    save_file(
        {"z": np.array(ROWS).astype(DTYPES["bfloat16"].numpy), "labels": np.array([2, 0])},
        "a.safetensors",
    )
    assert read("a.safetensors") == (ROWS, [2, 0])
    assert open_logits(Path("a.safetensors"))[0]["z"].dtype == "bfloat16"
    with pytest.raises(CannotCheck, match="no array named y; it has z"):
        read("a.safetensors", "y")


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(here):
    np.save("a.npy", np.array([Bomb()]))
    np.savez("a.npz", np.array([Bomb()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(CannotCheck, match="object"):
            read(name)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("shape", "message"), [((10**10,), "the limit is"), ((9, 9), "cannot be read")]
)
def test_a_header_is_not_taken_on_trust(here, shape, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": shape}
    )
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("logits.npy", header.getvalue())
    with pytest.raises(CannotCheck, match=message):
        read("a.npz")
