import gzip
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from placelog.inputs.documents import parse_documents, read_documents
from placelog.runtime.errors import BadInput

CLEAN = "# café\nkind: Pod\nspec:\n  ports: [1, 2]\n"
VALUE = {"kind": "Pod", "spec": {"ports": [1, 2]}}


def values(text):
    return [document.value for document in parse_documents(text, "f")]


def refusal(text):
    with pytest.raises(BadInput) as caught:
        values(text)
    return str(caught.value)


@pytest.mark.parametrize("text", [CLEAN, json.dumps(VALUE, indent="\t"), f"---\n---\n{CLEAN}---\n# end\n...\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text, newline, encoding):
    path = tmp_path / "pod"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert [document.value for document in read_documents(path)] == [VALUE]


@pytest.mark.parametrize(
    ("scalar", "value"),
    [
        *(("yes", True), ("y", True), ("Off", False), ("N", False), ("'yes'", "yes"), ("!!str 1", "1"), ("~", None)),
        *(("2024-01-02", "2024-01-02"), ("2024-01-02T03:04:05Z", "2024-01-02T03:04:05Z"), ("1:30", "1:30"), ("=", "=")),
        *(("1e3", 1000), ("0.5", 0.5), ("2.0", 2), ("0644", 420), ("0x1F", 31), ("1_000", 1000), ("1e999", "1e999")),
        *(("1E", "1E"), ("500m", "500m"), ("1.2.3", "1.2.3"), ("09", 9)),
    ],
)
def test_scalars_read_as_in_kubectl(scalar, value):
    (read,) = values(f"key: {scalar}")
    assert (read["key"], type(read["key"])) == (value, type(value))


def test_keys_become_text_and_own_keys_beat_merged_ones():
    assert values("80: a\non: b") == [{"80": "a", "true": "b"}]
    assert values("a: &a {x: 1, z: 1}\nb: {x: 2, <<: *a}")[0]["b"] == {"x": 2, "z": 1}


def test_json_values_may_follow_each_other_or_be_yaml_documents():
    assert values('{"a": 1}\n{"a": 2}') == values('{"a": 1}\n---\n{"a": 2}') == [{"a": 1}, {"a": 2}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb:\n  c: 1\n  c: 2\n", 'f:4: the key "c" appears twice'),
        ('[{"c": 1},\n{"c": 1, "d": {"c": 1},\n"c": 2}]', 'f:3: the key "c" appears twice'),
        ("kind: A\nkind: B\n", "--- line missing"),
        ("a: 1\nb: {{ .Values.b }}\n", "f:2: {{ starts an unrendered template"),
        ("{{- if .Values.on }}\na: 1\n{{- end }}\n", "f:1: {{ starts an unrendered template"),
        ("a:\n  b: 1\n  {{- toYaml .x | nindent 2 }}\nc: 1\n", "f:3: {{ starts an unrendered template"),
        ("a: 1\n{% if x %}\nb: 1\n", "f:2: {% starts an unrendered template"),
        ("a: 1\nb:\xa0x\nc: 1\n", "f:2: a no-break space"),
        ("```yaml\na: 1\n```\n", "f:1: a Markdown code fence"),
        ('// mine\n{\n"a": 1}', "f:1: neither JSON nor YAML has //"),
        ("a:\n\tb: 1\n", "f:2: a tab in the indentation"),
        ("a: 1\nb: \x1b[0m\n", r"f:2: the control character \x1b"),
        ("a: &a [*a]", "f:1: the alias has no finished anchor"),
        ("a: !!python/name:os.getcwd x", "f:1: the YAML tag is not"),
        ('{"items": [\n{"a": "b', "f:2: not valid JSON: it ends too early"),
        ('["\\ud83d\\ude00",\n"\\ud83d"]', r"f:2: \ud83d is half of a UTF-16 surrogate pair"),
        ("[" * 100_000, "f:1: nested deeper than the limit of 100"),
        ("a: 1\nb: " + "[" * 100_000, "f:2: nested deeper than the limit of 100"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)), "nested deeper"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(30)),
            "f:8: aliases expand past the limit",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_names_the_line_and_the_cause(text, message):
    assert message in refusal(text)


def test_braces_inside_text_are_not_a_template():
    assert values('a: "{{ x }}"\nb: --format={{.Name}}') == [{"a": "{{ x }}", "b": "--format={{.Name}}"}]
    assert values(json.dumps({"a": '\\"' + "[" * 200})) == [{"a": '\\"' + "[" * 200}]


@pytest.mark.parametrize(
    ("content", "message"),
    [(gzip.compress(b"a: 1"), "gzip"), (b"a: 1\nb\0", ":2: a NUL byte"), (b" " * (2**20 + 1), "limit of 1 MiB")],
    ids=["packed", "binary", "large"],
)
def test_a_file_that_is_not_text_of_a_sane_size_is_refused(tmp_path, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        read_documents(tmp_path / "f", max_bytes=2**20)


@pytest.mark.parametrize("text", ["---\na:\n- b: 1\n- c: {}\n  d: 2\n", '{\n"a": [\n{"b": 1},\n{"c": {},\n"d": 2}]}'])
def test_a_cursor_knows_its_line_or_that_of_its_nearest_ancestor(text):
    (document,) = parse_documents(text, "f")
    second = list(document["a"])[1]
    assert str(second["d"].error("wrong")) == "f:5: a[1].d: wrong"
    assert second["absent"].line == 4


WORDS = st.text("abc-_/:{}[]\"\\' é", max_size=6)
TREES = st.recursive(
    st.booleans() | st.integers(-(2**62), 2**62) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(WORDS, TREES, max_size=3))
def test_what_other_libraries_write_reads_back(tree):
    assert values(json.dumps(tree)) == values(yaml.safe_dump(tree)) == [tree]
