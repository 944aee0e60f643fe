"""Reading manifests as people really save them, and refusing what is past the limits."""

import codecs
import contextlib
import json
import resource
import subprocess
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from installing import FIXTURES, command
from rbac_repair import InputError
from rbac_repair.files.disk import MAX_FILE_BYTES
from rbac_repair.files.loading import documents_of, read_documents
from rbac_repair.files.pure.documents import parse_documents
from rbac_repair.output.manifests import to_yaml

SHOP = (FIXTURES / "shop.yaml").read_text() + "# café\n"
OBJECTS = list(yaml.safe_load_all(SHOP))
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
SAVED = {
    "crlf": SHOP.replace("\n", "\r\n").encode(),
    "cr": SHOP.replace("\n", "\r").encode(),
    "bom": codecs.BOM_UTF8 + SHOP.encode(),
    "powershell": SHOP.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + SHOP.encode("utf-16-be"),
    "comments and empty documents": f"# a\n\n---\n---\n# b\n---\n{SHOP}---\n...\n".encode(),
    "joined with cat": SHOP.replace("---\n", "\ufeff---\n").encode(),
    "json list": json.dumps(AS_LIST, indent="\t").encode(),
    "json from powershell": json.dumps(AS_LIST, indent=2).replace("\n", "\r\n").encode("utf-16"),
    "json array": json.dumps(OBJECTS).encode(),
    "json stream": "\n".join(map(json.dumps, OBJECTS)).encode(),
    "json documents": "\n---\n".join(map(json.dumps, OBJECTS)).encode(),
    "nested lists": yaml.safe_dump({**AS_LIST, "items": [AS_LIST]}).encode(),
}
TEXT = st.text() | st.sampled_from(["y", "No", "1e3", "0x1F", "1_000", "089", "~", "<<", "a: b", "a\n b\n", "1:30"])
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e30, 1e30) | TEXT
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=10)


def values(text):
    return [document.value for document in parse_documents(text, "f")]


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_a_file_gives_the_same_objects(tmp_path, form):
    path = tmp_path / "mes manifestes é.yaml"
    path.write_bytes(SAVED[form])

    assert [document.value for document in read_documents([path])] == OBJECTS


def test_standard_input_is_decoded_like_a_file():
    arguments = ("generate", "-f", "-", "--subject", "jo")

    assert command(*arguments, stdin=SAVED["powershell"]).stdout == command(*arguments, stdin=SHOP).stdout != ""


def test_a_folder_is_read_in_kubectls_order_without_hidden_and_other_files(tmp_path, monkeypatch):
    for name in ("b.YML", "a/z.json", "a.yaml", ".git/x.yaml", "README.md"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(json.dumps({"name": name}))
    monkeypatch.setenv("HOME", str(tmp_path))

    assert [document.value["name"] for document in read_documents(["~/in"])] == ["a/z.json", "a.yaml", "b.YML"]


@pytest.mark.parametrize(
    ("content", "said"),
    [(None, "Cannot read .*: No such file"), (b"a: 1\nb: caf\xe9\n", "line 2: not UTF-8"), (b"a: \x00", "control")],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, content, said):
    if content:
        (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match=said):
        read_documents([tmp_path / "f"])


@pytest.mark.parametrize(
    ("written", "read"),
    [
        *(("2024-01-02", "2024-01-02"), ("1:30", "1:30"), ("=", "="), ("1.2.3", "1.2.3"), ("1e999", "1e999")),
        *(("y", True), ("Off", False), ("~", None), ("'no'", "no"), ("!!str 1", "1")),
        *(("0644", 420), ("0o17", 15), ("-0x1F", -31), ("0b11", 3), ("1_000", 1000), ("1e3", 1000.0), ("089", 89.0)),
    ],
)
def test_scalars_are_read_as_kubectl_reads_them(written, read):
    (found,) = values(f"a: {written}")

    assert (found["a"], type(found["a"])) == (read, type(read))


def test_keys_and_merges_are_read_as_kubectl_reads_them():
    assert values("a: &a {x: 1, z: 2}\nb: {z: 0, <<: *a, x: 3}")[0]["b"] == {"x": 3, "z": 2}
    assert values("{on: a, 010: b, 'off': !!binary aGk=}") == [{"true": "a", "8": "b", "off": "hi"}]


@pytest.mark.parametrize(
    ("text", "said"), [("```yaml\na: 1\n```", "Markdown"), ("a:\xa01", "no-break"), ("// note\n{}", "no comments")]
)
def test_what_pasting_leaves_behind_is_named(text, said):
    with pytest.raises(InputError, match=said):
        values(text)


@pytest.mark.parametrize(
    "text", ["a: 1\n---\nb:\n  c: 1\n  c: 2\n", '{"a": "}{"}\n\n{"b": {\n\t"c": 1,\n\t"\\u0063": 2}}']
)
def test_a_duplicate_key_is_placed_and_explained(text):
    with pytest.raises(
        InputError, match=r"f, document 2, line 5: .*'c'.* line 4\. Kubernetes would keep only the last"
    ):
        values(text)


def test_a_go_template_elsewhere_does_not_hide_the_real_mistake():
    with pytest.raises(InputError, match="not tabs"):
        values("alert: '{{ $labels.job }}'\na: 1\nb: 2\nc:\n\td: 1\n")


def test_objects_from_a_program_are_copied_and_numbered():
    given_objects = [{"kind": "A"}, {"kind": "RoleList", "apiVersion": "v", "items": ({"verbs": ("get",)},)}]
    documents = documents_of(given_objects)

    assert documents[1].value == {"kind": "Role", "apiVersion": "v", "verbs": ["get"]}
    assert documents[1].place() == "the manifests, document 2"
    assert "kind" not in given_objects[1]["items"][0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("yaml nesting", "a: " + "[" * 2_000_000),
        ("block nesting", "- " * 1_000_000),
        ("json nesting", '{"a":' * 1_000_000),
        ("closed json nesting", "[" * 300 + "]" * 300),
        ("laughs", "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))),
        ("long aliases", f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 10_000}]"),
        ("size", None),
    ],
    ids=lambda value: value if value and len(value) < 20 else "",
)
def test_input_past_a_limit_is_refused_in_little_time_and_memory(tmp_path, name, text):
    path = tmp_path / "big.yaml"
    with path.open("w") as file:
        file.write(text) if text else file.truncate(MAX_FILE_BYTES + 1)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (200 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    arguments = [sys.executable, "-m", "rbac_repair", "generate", "-f", path, "--subject", "jo"]
    done = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=cap)

    assert (done.returncode, "the limit of" in done.stderr) == (2, True), done.stderr


@given(VALUES)
def test_whatever_is_written_as_yaml_or_json_is_read_back(value):
    obj = {"value": value}

    assert values(to_yaml([obj])) == values(json.dumps(obj)) == [obj]


@given(
    st.sampled_from([SHOP, json.dumps(AS_LIST, indent=1)]),
    st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 9), st.text("{}[]:,-&*!|>\"'\\#%? \n\tа0", max_size=4))),
)
def test_damaged_text_is_read_or_refused_with_an_input_error(text, edits):
    for start, length, insert in edits:
        text = text[:start] + insert + text[start + length :]
    with contextlib.suppress(InputError):
        assert all(document.place().startswith("f, document ") for document in parse_documents(text, "f"))
