import io
import json
import pickle
import resource
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from running import COMMAND
from safetensors.numpy import save_file

from logitcheck.host.errors import CannotCheck
from logitcheck.inputs.rows import read_targets
from logitcheck.inputs.tables import open_logits
from logitcheck.model.arrays import MAX_ROW
from logitcheck.model.precision import DTYPES

ROWS = [[1.5, -2.25, 3.0], [0.5, -np.inf, 1000.0]]
CLEAN = "1.5,-2.25,3\n0.5,-inf,1e3\n"


def read(path, key=None, columns=None):
    tables, targets = open_logits(Path(path), key, columns)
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
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        "a,b,c\n" + CLEAN.replace("\n", "\n# a note\n"),
        "# row of logits\n" + CLEAN.replace(",", " "),
        "id,a,b,c\n1,1.5,-2.25,3\n#2,9.5,9.5,9.5\n3,0.5,-inf,1000\n",
        "a,b,c,sample_id\n1.5,-2.25,3,7\n0.5,-inf,1000,3\n",
        "yes,no,none\n" + CLEAN,
        "index,0,1,2\n0,1.5,-2.25,3\n1,0.5,-inf,1000\n",
        ",0,1,2\n0,1.5,-2.25,3\n1,0.5,-inf,1000\n",
        "id,a,b,c\nx,1.5,-2.25,3\ny,0.5,-inf,1000\n",
    ],
)
def test_text_as_people_save_it(here, text):
    assert read(here("rows.csv", text)) == (ROWS, None)


@pytest.mark.parametrize(
    "header",
    [
        "a,b,c,label",
        "# a,b,c,label",
        "0,1,2,label",
        "# a b c label\n# model v2",
        "a,b,c,label\nnat,nat,nat,class",
    ],
)
def test_a_target_column(here, header):
    assert read(here("a.csv", f"{header}\n1.5,-2.25,3,2\n0.5,-inf,1000,0\n")) == (ROWS, [2, 0])


@pytest.mark.parametrize(
    "text",
    [
        "logit\n1.5\n-2.25\n3\n",
        ",token_id,logit\n0,5,1.5\n1,9,-2.25\n2,7,3\n",
        "token,logit\n##ing,1.5\n#,-2.25\n<|end|>,3\n",
        "token logit\nthe 1.5\n# -2.25\n; 3.0\n",
    ],
)
def test_a_single_column_is_one_row(here, text):
    assert read(here("b.txt", text)) == (ROWS[:1], None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "1,500;2,500\n", "column 1: '1,500' is not a number. Write a decimal point"),
        ("a.csv", "–0.5\n1.25\n", "line 1, column 1"),
        ("a.csv", "<NA>\n1.25\n", "line 1, column 1"),
        ("a.csv", "2.5f,1.5f\n0.5,1.5\n", "line 1, column 1"),
        ("a.csv", 'logit\n2.5\n""\n1.5\n', "line 3, column 1"),
        ("a.csv", "a;b\n2,5;1,5\n#NV;1,5\n", "'#NV' is not a number"),
        ("a.csv", "2,5\n1,25\n-3,5\n", "decimal comma"),
        ("a.csv", "262,783,1363\n" + CLEAN, "could be a header or logits"),
        ("a.txt", "".join(f"{i:.18e} 0.5\n" for i in range(3)), "column 1 holds only whole"),
        ("a.csv", "".join(f"{'0.5,' * 9000}{i % 3}\n" for i in range(9)), "column 9001 holds"),
        ("a.csv", "step,a\n7,2\n", "column 1 holds only whole"),
        ("a.csv", "a,b,guess\n2.5,1.5,1\n0.5,1.5,0\n", "column 3 holds only whole"),
        ("a.csv", "token,logit\na,2.5\nb,1.25\nTotal,3.75\n", "could be a summary"),
        ("a.json", '{"tokens": [262, 1363]}', "no array of logits"),
        ("a.jsonl", "[1, 2]\n\n[1, x]\n", "line 3"),
        ("a.csv", "1,5;2.5\n", "'1,5' is not a number"),
        ("a.csv", "logit\n2,5\n1,25\n", "names 1 columns, but a row has 2 values"),
        ("a.csv", "2,5\n-0,5\n", "half of a number with a decimal comma"),
        ("a.csv", "step,a,b\n100,2.5,1.5\n200,0.5,1.5\n", "column 1 holds only whole numbers"),
        (
            "a.csv",
            "a,b,class\n" + "2.5,1.5,0\n0.5,1.5,1\n" * 4,
            "column 3 holds only whole numbers",
        ),
        ("a.txt", '"V1" "V2"\n"1" 2.5 1.25\n"2" 0.5 -1.5\n', "names 2 columns"),
        ("a.csv", "a,b,c\n2.5,1.25,\n0.5,-1.5,\n", "names 3 columns"),
        ("a.txt", "NA 1.25\n0.5 -1.5\n", "'NA' is not a number"),
        ("a.csv", "NA,NA\n0.5,-1.5\n", "'NA' is not a number"),
        ("a.txt", "0 " * (MAX_ROW + 9), "past the limit"),
        ("a.json", '{"columns": [0, 1], "index": [0], "data": [[2.5, 1.25]]}', "give --key"),
        ("a.json", '{"cat": [2.5, 0.5], "dog": [1.25, -1.5]}', "holds cat, dog"),
        ("a.csv", "1,2\n3\n", "line 2 has 1 values, not 2"),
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
        ("a.csv", "é,1.5".encode("latin-1"), "not UTF-8"),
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


def test_names_in_any_case_and_a_row_to_a_line(here):
    assert read(here("a.json", json.dumps({"Logits": ROWS, "Labels": [2, 0]}))) == (ROWS, [2, 0])
    assert read(here("a.jsonl", "\r\n".join(map(json.dumps, ROWS)) + "\n\n")) == (ROWS, None)
    records = [{"id": 7, "logits": row, "tokens": ["a"], "label": 1} for row in ROWS]
    assert read(here("b.jsonl", "\n".join(map(json.dumps, records)))) == (ROWS, [1, 1])
    assert read(here("b.json", json.dumps({"index": [0, 1], "data": ROWS})), "data") == (ROWS, None)


@pytest.mark.parametrize("columns", ["cat,dog,bird", "Cat:bird", "2:4", "2,dog:4"])
def test_the_columns_can_be_named(here, columns):
    file = here("a.csv", "step,cat,dog,bird,note,label\n0,1.5,-2.25,3,x,2\n1,0.5,-inf,1000,y,0\n")
    assert read(file, columns=columns) == (ROWS, [2, 0])
    with pytest.raises(CannotCheck, match="no column fish"):
        read(file, columns="fish")


def test_one_very_long_line_fits_in_little_memory(here):
    here("a.txt", "-1.2345678901234567 " * 3_000_000)
    done = subprocess.run(
        [COMMAND, "explain", "a.txt"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000,) * 2),
        capture_output=True,
    )
    assert (done.returncode, b"the other 2,999,990" in done.stdout) == (0, True), done.stderr


def test_a_file_of_targets_may_have_an_index(here):
    for header in ("id,label", ",label"):
        assert read_targets(str(here("t.csv", f"{header}\n0,1\n1,0\n")), None).tolist() == [[1, 0]]
