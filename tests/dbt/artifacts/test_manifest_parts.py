"""A manifest that is read in parts gives the project that it gives whole."""

import json

import pytest

from dbtol.dbt.artifacts import manifest_parts
from dbtol.dbt.artifacts.manifest import read_manifest
from dbtol.errors import ArtifactError

LIKE_NODES = {f"model.shop.m{number}": {"note": "x" * 100} for number in range(200)}


@pytest.fixture(params=["v1", "v2"])
def manifest(request, shop_after):
    return json.loads((shop_after("build", dbt=request.param)[0].target / "manifest.json").read_text())


@pytest.mark.parametrize("meta", [{}, {"most": float("inf")}, LIKE_NODES], ids=["plain", "infinite", "like nodes"])
@pytest.mark.parametrize("form", [{}, {"separators": (",", ":")}, {"sort_keys": True}, {"indent": 1}], ids=str)
def test_parts_give_the_whole(manifest, meta, form, tmp_path, monkeypatch):
    nodes = list(manifest["nodes"].values())
    nodes[len(nodes) // 2]["meta"] = meta
    (path := tmp_path / "manifest.json").write_text(json.dumps(manifest, **form))
    whole = read_manifest(path, detail=True)
    monkeypatch.setattr(manifest_parts, "PART_BYTES", 10_000)
    assert read_manifest(path, detail=True) == whole
    assert len(list(manifest_parts.read_parts(path))) > 1 or "sort_keys" in form or "indent" in form


def test_a_manifest_cut_short_after_a_node_is_refused(manifest, tmp_path, monkeypatch):
    (path := tmp_path / "manifest.json").write_text(json.dumps(manifest).partition('}, "sources": {')[0])
    monkeypatch.setattr(manifest_parts, "PART_BYTES", 10_000)
    with pytest.raises(ArtifactError, match="truncated"):
        read_manifest(path)


def test_an_error_names_the_byte_of_the_file(manifest, tmp_path, monkeypatch):
    text = json.dumps(manifest)
    (path := tmp_path / "manifest.json").write_text(text[:-1] + "?")
    monkeypatch.setattr(manifest_parts, "PART_BYTES", 10_000)
    with pytest.raises(ArtifactError, match=rf"\(byte {len(text) - 1}\)"):
        read_manifest(path)


def test_a_credential_is_seen_where_its_call_spans_lines(manifest, tmp_path):
    unique_id = next(each for each in manifest["nodes"] if each.startswith("model."))
    manifest["nodes"][unique_id]["raw_code"] = "select '{{ env_var(\n\t'CRM_PASSWORD'\n) }}'"
    (path := tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert read_manifest(path).nodes[unique_id].secret_variables == ("CRM_PASSWORD",)
