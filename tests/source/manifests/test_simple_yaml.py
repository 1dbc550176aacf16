import random

from crdgate.core.limits import DEFAULT_LIMITS, Limits
from crdgate.source.manifests import masking, simple_yaml, yaml_values
from crdgate.source.manifests.positions import yaml_tree

KEYS = ["a", "b", "c", "d", "e/f.g", "on", "1", "1.0", "null", "0x1"]
VALUES = [
    *("", "", "", "x", "x y", "1", "-1", "1e3", "010", "no", "~", ".5", ".inf", "{}", "[]", "--a=b", "a:b", "a#b"),
    *('"x # y"', '""', "'1'", "x # y", "# y", "$(a)", "a, [b]", "2026-01-01", "x  "),
]
SLIPS = [" ", "  ", "- ", "-", ":", ": ", "#", " #", "\n", "\t", "'", '"', "\\", "|", "&a ", "*a", "é", "...", "?", "%"]


def block(rng, indent, depth, keys=KEYS, values=VALUES):
    is_list = depth and rng.random() < 0.4
    for key in rng.sample(keys, rng.randint(1, 3)):
        value = rng.choice(values)
        lead = " " * indent + ("- " if is_list else "")
        if is_list and value and rng.random() < 0.5:
            yield lead + value
            continue
        yield f"{lead}{key}: {value}".rstrip(" " if rng.random() < 0.8 else "")
        if not value and depth < 4:
            yield from block(rng, len(lead) + rng.choice([0, 1, 2, 2]), depth + 1, keys, values)


def test_whatever_the_short_cut_reads_libyaml_reads_alike():
    rng, taken = random.Random(1), 0
    for _ in range(20_000):
        text = "\n".join(block(rng, 0, 0)) + "\n"
        for _ in range(rng.choice([0, 1, 1, 2])):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(SLIPS) + text[at + rng.randrange(2) :]
        limits = rng.choice([DEFAULT_LIMITS, DEFAULT_LIMITS, Limits(nesting=rng.randint(1, 6), nodes=30)])
        if (value := simple_yaml.build(text, limits)) is not None:
            taken += 1
            assert repr(yaml_values.build(text, 0, limits)) == repr((value, False, None)), text
    assert taken > 3000


def test_a_key_found_by_indentation_is_the_one_that_the_tree_points_at():
    rng, found = random.Random(2), 0
    for _ in range(1500):
        text = "".join(line + rng.choice(["\n"] * 6 + ["\n\n", "\n  # a: b\n", "\n  \n"]) for line in block(rng, 0, 0))
        if (outline := simple_yaml.outline_of(text)) is None:
            continue
        tree = yaml_tree(text, 0)
        for parent, _ in tree.walk():
            path = (*parent, *rng.choice([(), (), ("on",), ("a", "b"), (1,)]))
            if span := outline.key_span(path):
                found += 1
                node, _ = tree.find(path)
                key = node.children[0] if node.fields else node
                assert span == (node.start, key.end), (text, path)
    assert found > 2000


def test_what_is_said_to_hide_nothing_is_what_masking_leaves_alone():
    keys = ["kind"] * 6 + ["Kind", "metadata", "Metadata", "a", "b", "items", "data", "stringData", "secretGenerator"]
    values = ["", "", "", "x", "Secret", "' secret'", "SecretList", "x # type: Opaque", "'kind: Secret data: x'"]
    rng, spared = random.Random(3), 0
    for _ in range(8000):
        text = "\n".join(block(rng, 0, 0, keys, values)) + "\n"
        if simple_yaml.outline_of(text) and masking.has_nothing_to_hide(text):
            spared += "Secret" in text
            assert masking.mask(text, 0, yaml_tree(text, 0), near_a_secret=False) == text
    assert spared > 50
