"""What to tell an author about a mistake that both the compiler and the interpreter catch."""

from luban.engine.memory.layout import Record, Scalar, article
from luban.errors import suggest

STRUCT_SLICE = "an array of structs cannot be sliced; loop over range(...) and index it"
ARRAY_AND_MEMBER = (
    "an array of a plain enum cannot be compared with one member, as a list and an array answer differently. "
    "Make the enum an IntEnum, or compare the items in a loop"
)


def wrong_type(name: str, scalar: Scalar, given: str) -> str:
    remedy = ""
    if given.startswith("float") and scalar.noun != "float":
        remedy = " Compare it with something" if scalar.noun == "bool" else " Use int(...), round(...) or //"
        remedy += ", or declare the field as a float."
    return f"{name} holds {article(scalar.noun)}, but this stores {article(given)}.{remedy}"


def wrong_member(name: str, scalar: Scalar, enum: type) -> str:
    remedy = "" if scalar.enum else " Use its .value, or make it an IntEnum."
    return wrong_type(name, scalar, enum.__name__) + remedy


def out_of_range(name: str, scalar: Scalar) -> str:
    assert scalar.limits
    kind = scalar.noun if scalar.enum else scalar.dtype.name
    return (
        f"{name} holds {article(kind)}, from {scalar.limits[0]} to {scalar.limits[1]}; this value is outside"
    )


def bad_index(length: int) -> str:
    return f"index out of range for an array of {length} structs"


def wrong_shape(name: str, shape: tuple[int, ...]) -> str:
    return f"{name} has the shape {shape}; assign it one number or an array of that shape"


def wrong_struct(name: str) -> str:
    return f"{name} can be assigned only a struct of its own class, which is copied into it"


def no_field(record: Record, name: str) -> str:
    methods = [
        method for method in dir(record.cls) if callable(getattr(record.cls, method)) and method[0] != "_"
    ]
    known = [*record.public_names, *record.objects, *methods]
    return f"{record.cls.__name__} has no field or method {name!r}. {suggest(name, known)}"


def not_assignable(record: Record, name: str) -> str:
    """Why the rules may not assign `name`, or an empty string if they may."""
    if name in record.members:
        return record.members[name].read_only
    if name in record.constants or name in record.tables or hasattr(record.cls, name):
        return f"{name} is fixed when the env is made. To change it, declare a field: `{name}: float`"
    return f"{no_field(record, name)} Declare each field in the class, as `{name}: float`."
