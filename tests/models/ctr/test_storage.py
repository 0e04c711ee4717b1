import numpy as np
import pytest
from msgspec.structs import replace
from xxhash import xxh3_64_digest

from autobid.errors import InputError
from autobid.models.ctr import ClickModel
from autobid.models.ctr.features import Column


def test_a_loaded_model_is_the_saved_one(model, model_path):
    loaded = ClickModel.load(model_path)
    assert loaded.header == model.header
    np.testing.assert_array_equal(loaded.state, model.state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda data: data.replace(b"model 1\n", b"model 2\n", 1),
            "format 2.*Run the release",
        ),
        (lambda data: data[:-10], "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: b"click,x\n1,2\n", "not a click model"),
        (lambda data: b"", "not a click model"),
    ],
)
def test_other_files_are_refused(model_path, tmp_path, change, message):
    (tmp_path / "other").write_bytes(change(model_path.read_bytes()))
    with pytest.raises(InputError, match=message):
        ClickModel.load(tmp_path / "other")


@pytest.mark.parametrize("name", ["rows_learned", "knots"])
def test_a_renamed_field_is_never_a_default(model_path, tmp_path, name):
    first_line, rest = model_path.read_bytes().split(b"\n", 1)
    body = rest[8:].replace(name.encode(), name.upper().encode(), 1)
    (tmp_path / "other").write_bytes(first_line + b"\n" + xxh3_64_digest(body) + body)
    with pytest.raises(InputError, match=name.upper()):
        ClickModel.load(tmp_path / "other")


def test_values_that_would_spoil_a_bid_are_refused(model, tmp_path):
    ClickModel(model.header, model.state * np.nan).save(tmp_path / "weights")
    header = replace(model.header, columns=(Column("x", (1.0, 1.0)),), crosses=())
    ClickModel(header, model.state).save(tmp_path / "quantiles")
    for name in ("weights", "quantiles"):
        with pytest.raises(InputError, match=f"{name}.* are wrong"):
            ClickModel.load(tmp_path / name)
