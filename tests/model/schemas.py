"""`make schemas`: rewrite the parts of spec/schemas that follow from the records."""

import json

from logitcheck.host.folders import SPEC
from logitcheck.model.cases import LAYOUTS
from logitcheck.model.clauses import ERRORS
from logitcheck.model.operations import (
    ADJUSTMENTS,
    FEATURES,
    OPERATIONS,
    OPS,
    PER_ROW,
    REDUCTIONS,
    SETTINGS,
    STEPS,
)
from logitcheck.model.precision import DTYPE_NAMES, GRADES

NUMBER = {"type": ["number", "string"], "pattern": "^(NaN|-?Infinity)$"}
SHAPE = {"type": "array", "minItems": 1, "maxItems": 32, "items": {"type": "integer", "minimum": 0}}


INDEX = {"pattern": "^(0|-?[1-9][0-9]{0,14})$"}
ITEMS = {
    str: {"type": "string"},
    int: {"type": "integer", "minimum": -(2**31), "maximum": 2**31 - 1},
    float: {"type": "number", "minimum": 0, "exclusiveMaximum": 1},
}


def of_setting(setting, floats):
    if setting.kind is float and setting.per != "call":
        return {"anyOf": [floats, {"type": "number"}]} if setting.per == "result" else floats
    if setting.item is dict:
        own = {name: of_setting(SETTINGS[name], floats) for name in PER_ROW}
        row = {"type": "object", "properties": own, "additionalProperties": False}
        return {"type": "array", "items": row}
    one = {
        float: NUMBER,
        str: {"enum": REDUCTIONS},
        bool: {"type": "boolean"},
        tuple: {"type": "array", "items": ITEMS.get(setting.item)},
        dict: {"type": "object", "propertyNames": INDEX, "additionalProperties": NUMBER},
        int: {"type": "integer", "minimum": setting.limits[0], "maximum": setting.limits[1]},
    }[setting.kind]
    kinds = ["integer"] if setting.kind is int else NUMBER["type"]
    return one if setting.per == "call" else one | {"type": [*kinds, "array"], "items": one}


def fill_request(request):
    old = request["properties"]
    own = {"op": {"enum": OPS}, "dtype": {"enum": DTYPE_NAMES}, "logits": old["logits"]}
    takers = {name: [op for op in OPS if name in OPERATIONS[op].settings] for name in SETTINGS}
    takers = {name: ops for name, ops in takers.items() if ops}
    settings = {name: of_setting(SETTINGS[name], old["logits"]) for name in takers}
    request["properties"] = ({"id": old["id"]} if "id" in old else {}) | own | {"shape": SHAPE}
    request["properties"] |= settings
    request["dependentSchemas"] = {
        name: {"properties": {"op": {"enum": ops}}}
        for name, ops in takers.items()
        if len(ops) < len(OPS)
    }
    request["allOf"] = [
        {"if": {"properties": {"op": {"const": op}}}, "then": {"required": required}}
        for op, operation in OPERATIONS.items()
        if (required := [name for name, each in operation.settings.items() if each.required])
    ]


def laid_out(item, indent="", before=0):
    """On one line if that fits, and otherwise with a line for each member."""
    flat = json.dumps(item)
    members = list(item.values()) if isinstance(item, dict) else item
    if len(indent) + before + len(flat) < 100 or not isinstance(item, dict | list | tuple):
        return flat
    if not isinstance(item, dict) and all(isinstance(each, str) for each in members):
        return flat
    keys = [f"{json.dumps(key)}: " if isinstance(item, dict) else "" for key in item]
    inner = indent + "  "
    lines = [inner + k + laid_out(m, inner, len(k)) for k, m in zip(keys, members, strict=True)]
    return f"{flat[0]}\n" + ",\n".join(lines) + f"\n{indent}{flat[-1]}"


def derived():
    """Each schema's file, with the text that it should hold."""
    files = [SPEC / f"schemas/{name}.schema.json" for name in ("vectors", "wire", "report")]
    vectors, wire, report = schemas = [json.loads(file.read_text()) for file in files]
    for defs, answer in ((vectors["$defs"], "expect"), (wire["$defs"], "reply")):
        fill_request(defs["request"])
        defs[answer]["properties"]["error"]["enum"] = list(ERRORS)
    vectors["$defs"]["case"]["properties"]["layout"]["enum"] = LAYOUTS
    hello = wire["$defs"]["hello"]["properties"]
    lists = {"order": STEPS + ADJUSTMENTS, "ops": OPS, "dtypes": DTYPE_NAMES, "features": FEATURES}
    for key, names in lists.items():
        hello[key]["items"] = {"enum": names}
    port = report["properties"]["ports"]["items"]["properties"]
    port["grade"]["enum"], port["operations"]["propertyNames"]["enum"] = GRADES, OPS
    return {file: laid_out(each) + "\n" for file, each in zip(files, schemas, strict=True)}


if __name__ == "__main__":
    for file, text in derived().items():
        file.write_text(text)
