"""Saving and loading posteriors and tables. The files hold numbers and text, and no code."""

import math
import sqlite3
import zlib
from dataclasses import asdict, fields, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from likefree.arrays import Array, require_memory
from likefree.data import with_labels
from likefree.description import Description, Part
from likefree.errors import InputError, StoreError
from likefree.files import PathLike, replacing, resolved
from likefree.model import Model
from likefree.outputs import Outputs
from likefree.prior import Prior, PriorDraws
from likefree.results.posterior import Posterior
from likefree.results.saved_priors import layout_from, layout_to_plain, prior_from, prior_to_plain
from likefree.results.table import Table
from likefree.running import Record, Store, decode, encode

_BYTES_PER_PIECE = 2**24
# The rest of a posterior's fields are plain already.
_SPECIAL_FIELDS = ("layout", "prior", "record", "observed", "model", "fresh", "table")
_WAIT_SECONDS = 60
# Files of release 0.1.0 hold no measure of it, and get the most that the release assumed.
_UNMEASURED_SHAPE_ERROR = 5**0.5


def load(path: PathLike, model: Model | None = None) -> Posterior | Table:
    """A saved posterior or table, or the result of the last run in a store.

    A file holds no simulator, summary or other function. Pass the `model` that made the result
    to get back what needs them, such as `predict` and a table's summary of observed data.
    """
    with Store(path) as store:
        result = read_result(store, model)
        if result is None:
            advice = "; repeat the call that made it" if store.get("method") else ""
            raise StoreError(f"{store.name} holds no posterior or table{advice}")
        return result


def save_posterior(posterior: Posterior, path: PathLike) -> None:
    names = [field.name for field in fields(Posterior) if field.name not in _SPECIAL_FIELDS]
    plain = {name: getattr(posterior, name) for name in names}
    outputs = posterior.model.outputs if posterior.model else Outputs()
    plain |= {"observed": with_labels(posterior.observed, outputs.names)}
    _save(posterior, "posterior", plain, path)


def save_table(table: Table, path: PathLike) -> None:
    plain = {name: getattr(table, name) for name in ("theta", "summaries", "data", "summary_names")}
    if found := table.description:
        parts = [(part.name, part.shape, part.categories) for part in found.parts]
        plain |= {"data_parts": parts, "data_outputs": vars(found.outputs), "raw": table.is_raw}
        plain |= {"data_labels": dict(found.labels)}
    plain |= {"weights": table.weights} if table.is_weighted else {}
    _save(table, "table", plain, path)


def read_result(store: Store, model: Model | None = None) -> Posterior | Table | None:
    with store.reading() as database:
        tree = store.get("result")
        if tree is None:
            return None
        saved = decode(tree, partial(_read_array, store, database))
        layout, plain = layout_from(saved["layout"]), saved["fields"]
        prior = prior_from(saved["prior"])
        if model is not None:
            if model.rebuilt and plain.get("diagnostics", {}).get("outliers"):
                model = model.rebuilt(plain["observed"])
            _require_same_prior(model, prior)
            prior, outputs = model.prior, Outputs.from_plain(saved.get("outputs"))
            if outputs not in (Outputs(), model.outputs):
                model = model.with_outputs(outputs, plain.get("observed"))
        record = Record(**saved["record"], store_id=store.id if store.get("method") else None)
        if saved["kind"] == "posterior":
            plain.setdefault("shape_errors", dict.fromkeys(layout.names, _UNMEASURED_SHAPE_ERROR))
            return Posterior(layout=layout, prior=prior, record=record, model=model, **plain)
        table = Table(layout.unpack(plain["theta"]), plain["summaries"], data=plain["data"])
        table.layout, table.prior, table.record, table.model = layout, prior, record, model
        table.summary_names = plain.get("summary_names")
        table.weights = plain.get("weights", table.weights)
        table.description = _description_from(plain)
        table.is_raw = plain.get("raw", plain.get("data_names") is not None)
        ours, theirs = model and model.summary_names, table.summary_names
        if ours and theirs and ours != theirs:
            raise InputError(
                f"the model has the summaries {', '.join(ours[:30])}, "
                f"but the file has {', '.join(theirs[:30])}"
            )
        return table


def _description_from(plain: dict[str, Any]) -> Description | None:
    if "data_parts" in plain:
        parts = (Part(name, shape, categories=words) for name, shape, words in plain["data_parts"])
        outputs = Outputs.from_plain(plain["data_outputs"])
        return Description(tuple(parts), labels=plain["data_labels"], outputs=outputs)
    if plain.get("data_shapes") is None:
        return None
    names = (plain.get("data_names") or [()])[0]  # Older files do not say which part has which.
    outputs = Outputs("dict", names) if names else Outputs()
    return replace(Description.of_shapes(plain["data_shapes"]), outputs=outputs)


def _save(result: Posterior | Table, kind: str, plain: dict[str, Any], path: PathLike) -> None:
    record = result.record
    saved = {
        "kind": kind,
        "layout": layout_to_plain(result.layout),
        "prior": prior_to_plain(result.prior, max(record.simulations, len(result.theta))),
        "record": {name: value for name, value in asdict(record).items() if name != "store_id"},
        "fields": plain,
        "outputs": result.model and vars(result.model.outputs),
    }
    if isinstance(path, Store):  # A run is keeping its own result.
        _write(path, saved)
    elif _is_own_store(path, record):
        with Store(path, exclusive=True) as store:
            _write_now(store, saved)
    else:
        with replacing(path, database=True) as temporary:
            with Store(temporary, name=str(path)) as store:
                _write_now(store, saved)
            _is_own_store(path, record)  # A run may have taken the name meanwhile.
            # SQLite would apply the journal of a killed, then deleted, store to the new file.
            Path(f"{resolved(path)}-journal").unlink(missing_ok=True)


def _is_own_store(path: PathLike, record: Record) -> bool:
    """False for a new file or a saved result. Any file but those and the run's store is refused."""
    if not resolved(path).exists():
        return False
    with Store(path) as store:
        if store.is_in_use:
            raise StoreError(f"{store.name} is in use by a run; save to another file")
        method = store.get("method")
        if method and (method, store.id) != (record.method, record.store_id):
            raise StoreError(f"{store.name} is the store of another run; save to another file")
        return bool(method)


def _write(store: Store, saved: dict[str, Any]) -> None:
    def replace_result(database: sqlite3.Connection) -> None:
        numbers = count()
        database.execute("DELETE FROM arrays")
        store.put("result", encode(saved, lambda a: _write_array(database, next(numbers), a)))

    store.write(replace_result)


def _write_now(store: Store, saved: dict[str, Any]) -> None:
    _write(store, saved)
    if not store.flush(_WAIT_SECONDS):
        raise StoreError(f"another program keeps {store.name} open; close it and save again")


def _write_array(database: sqlite3.Connection, number: int, array: Array) -> int:
    """In pieces, because SQLite limits one value to a gigabyte and copies it."""
    rows, start = np.atleast_1d(array), 0
    step = max(_BYTES_PER_PIECE * len(rows) // max(rows.nbytes, 1), 1)
    for row in range(0, len(rows) if rows.nbytes else 0, step):
        piece = rows[row : row + step].tobytes()
        values = number, start, zlib.crc32(piece), piece
        database.execute("INSERT INTO arrays VALUES (?, ?, ?, ?)", values)
        start += len(piece)
    return number


def _read_array(
    store: Store, database: sqlite3.Connection, number: int, dtype: Any, shape: tuple[int, ...]
) -> Array:
    size, filled = math.prod(shape) * dtype.itemsize, 0
    require_memory(size, f"loading {store.name}")
    contents = np.empty(size, np.uint8)
    query = "SELECT checksum, bytes FROM arrays WHERE number = ? ORDER BY start"
    for checksum, piece in database.execute(query, (number,)):
        if zlib.crc32(piece) != checksum:
            raise store.damaged("an array fails its checksum")
        contents[filled : (filled := filled + len(piece))] = np.frombuffer(piece, np.uint8)
    if filled != size:
        raise store.damaged("part of an array is missing")
    return contents.view(dtype).reshape(shape)


def _require_same_prior(model: Model, saved: Prior | PriorDraws) -> None:
    labels = saved.layout.labels
    if not isinstance(model, Model):
        raise InputError(f"model must be a lf.Model, not a {type(model).__name__}")
    if model.prior.layout.labels != labels:
        raise InputError(
            f"the model has the parameters {', '.join(model.prior.layout.labels[:30])}, "
            f"but the file has {', '.join(labels[:30])}"
        )
    levels = [0.01, 0.3, 0.5, 0.7, 0.99]
    for label in labels[:30]:
        ours, theirs = model.prior.marginal(label), saved.marginal(label)
        if ours and theirs and not np.allclose(ours.ppf(levels), theirs.ppf(levels), 1e-6, 0):
            raise InputError(f"the model's prior of {label!r} is not the one that the file has")
