"""Statements, one to a line so that a fault's line says which it was."""

from __future__ import annotations

from . import cooperation, indices, structs
from .expressions import call, condition, number, partner
from .fixed import BOOLS, INTEGERS, REALS, STRONG, TYPES, WEAK
from .scope import Array, Helper, Lines, Scope, Variable, spelled


def indented(lines: Lines) -> Lines:
    return [f"    {line}" for line in lines]


def block(s: Scope, depth: int, count: int | None = None) -> Lines:
    count = s.rng.choice((1, 1, 2, 2, 3)) if count is None else count
    return [line for _ in range(count) for line in _statement(s, depth)]


def _statement(s: Scope, depth: int) -> Lines:
    is_general, cooperates = not s.plan.streams, s.plan.cooperates and s.in_kernel
    family = s.plan.family if s.in_kernel else None
    return s.pick(
        (8 * (family == "struct"), lambda: structs.statement(s)),
        (16 * (family == "atomic"), lambda: cooperation.atomic(s)),
        # Vulkan does not say which lanes meet inside a loop that they leave at different times.
        (16 * (family == "subgroup" and all(s.loops)), lambda: cooperation.subgroup(s)),
        (3, lambda: define(s)),
        (4, lambda: assign(s)),
        (4, lambda: store(s)),
        (3 * (depth > 0), lambda: _branch(s, depth - 1)),
        (0.3 * (depth > 0), lambda: _match(s, depth - 1)),
        (2 * (depth > 0 and is_general), lambda: _for(s, depth - 1)),
        (0.8 * (depth > 0 and is_general), lambda: _while(s, depth - 1)),
        (0.8 * is_general, lambda: _accumulation(s)),
        (0.02 * is_general, lambda: _ladder(s)),
        (2.5 if s.loops else 0.5 if s.in_kernel else 2.5, lambda: _exit(s)),
        (1.5, lambda: _unpack(s)),
        (0.7 * is_general, lambda: _view(s)),
        (0.6 * is_general, lambda: local_array(s)),
        (4 * s.plan.risk, lambda: _assertion(s)),
        (8 * (cooperates and all(s.loops)), lambda: _share(s)),
        (1.5 * (cooperates and s.is_uniform), lambda: _barrier(s)),
        (0.3 * (cooperates and s.is_uniform), lambda: shared_array(s)),
    )


def _depth(s: Scope) -> int:
    return s.rng.choice((0, 1, 1, 1, 2, 2))


def define(s: Scope) -> Lines:
    type_, is_uniform = s.any_type(TYPES), s.is_uniform and s.chance(0.3)
    value = number(s.nested(wants_uniform=is_uniform), type_, _depth(s))
    s.variables.append(Variable(name := s.plan.name("v"), type_, True, is_uniform))
    return [f"{name}: {spelled(type_)} = {value}" if s.chance(0.1) else f"{name} = {value}"]


def _mutable(s: Scope) -> list[Variable]:
    return [v for v in s.variables if v.is_mutable and (s.is_uniform or not v.is_uniform)]


def _update(s: Scope, target: str, type_: str) -> str:
    if s.chance(0.5):
        return f"{target} = {number(s, type_, _depth(s))}"
    symbols = "&|^" if type_ in BOOLS else "++--*^|" if type_ in INTEGERS else "+-*"
    return f"{target} {s.rng.choice(symbols)}= {partner(s, type_, _depth(s))}"


def assign(s: Scope) -> Lines | None:
    if not (variables := _mutable(s)):
        return None
    v = s.rng.choice(variables)
    if v.type == "int" and s.chance(0.4):  # the prover tries induction on such variables
        return [f"{v.name} {s.rng.choice(('+= 1', '-= 1', '+= 2', '//= 2', '*= 2', '>>= 1'))}"]
    return [_update(s.nested(wants_uniform=v.is_uniform), v.name, v.type)]


def results_of(s: Scope, helper: Helper) -> Lines:
    if (value := call(s, [helper], 1)) is None:
        return []
    fresh = [Variable(s.plan.name("v"), type_, True) for type_ in helper.results]
    s.variables += fresh
    return [f"{', '.join(v.name for v in fresh)} = {value}"]


def _unpack(s: Scope) -> Lines | None:
    if s.plan.helpers and (lines := results_of(s, s.rng.choice(s.plan.helpers))):
        return lines
    varying = [v for v in _mutable(s) if not v.is_uniform]
    if pairs := [(a, b) for a in varying for b in varying if a != b and a.type == b.type]:
        a, b = s.rng.choice(pairs)
        second = number(s, a.type, 1) if s.chance(0.5) else a.name
        return [f"{a.name}, {b.name} = {b.name}, {second}"]
    return None


def _guarded(guard: str, lines: Lines) -> Lines:
    return [f"if {guard}:", *indented(lines)] if guard else lines


def store(s: Scope, variable: Variable | None = None) -> Lines | None:
    guard = "" if s.is_guarded else "i < n"
    inner = s.nested(is_guarded=True)
    accesses = ("output",) if variable else ("output", "private")
    array = inner.array(variable and variable.type, *accesses)
    if array is None:
        return None
    if array.access == "private" and array.rank == 1 and s.chance(0.1):
        return [f"{array.name}[{indices.affine(s, 1)}::2] = {number(s, array.type, 1)}"]
    element, within = indices.subscript(inner, array)
    if variable and s.plan.family == "rounding":  # a sum could hide the last bit
        line = f"{element} = {variable.name}"
    elif variable:
        symbol = "^=" if array.type in (*BOOLS, *INTEGERS) else "+="
        line = f"{element} {s.rng.choice((symbol, symbol, '='))} {variable.name}"
    elif array.type not in WEAK and s.chance(
        0.5 if s.plan.family == "rounding" else 0.15
    ):  # a store converts
        sources = REALS if array.type not in INTEGERS or s.dares() else INTEGERS[1:] + BOOLS
        line = f"{element} = {number(inner, s.any_type(sources), 1)}"
    else:
        line = _update(inner, element, array.type)
    return _guarded(guard, _guarded(within, [line]))


def _test(s: Scope) -> tuple[str, Scope]:
    """A condition, and the scope of what depends on it."""
    is_uniform = s.is_uniform and s.chance(0.4)
    test = condition(s.nested(wants_uniform=is_uniform), s.rng.choice((0, 0, 1)))
    return test, s.nested(is_uniform=is_uniform)


def _branch(s: Scope, depth: int) -> Lines:
    test, inner = _test(s)
    lines = [f"if {test}:", *indented(_arm(inner.nested(), depth))]
    while s.chance(0.15):
        test, inner = _test(inner)
        lines += [f"elif {test}:", *indented(_arm(inner.nested(), depth))]
    return lines + (["else:", *indented(_arm(inner, depth))] if s.chance(0.45) else [])


def _arm(s: Scope, depth: int) -> Lines:
    return block(s, depth) + ([_leaving(s)] if s.chance(0.25 if s.loops else 0.08) else [])


def _match(s: Scope, depth: int) -> Lines:
    lines = [f"match {indices.affine(s, 1)} % 4:"]
    for pattern in ("0", "1 | 3", "_")[s.chance(0.3) : 2 + s.chance(0.5)]:
        arm = _arm(s.nested(is_uniform=False), depth)
        lines += indented([f"case {pattern}:", *indented(arm)])
    return lines


def returned(s: Scope) -> str:
    return f"return {', '.join(number(s, t, _depth(s)) for t in s.results or ())}".rstrip()


def _leaving(s: Scope) -> str:
    if s.loops and (s.is_uniform or not s.loops[-1]) and s.chance(0.85):
        return s.rng.choice(("break", "continue"))
    return returned(s)


def _exit(s: Scope) -> Lines:
    test, inner = _test(s)
    return [f"if {test}:", f"    {_leaving(inner)}"]


def _assertion(s: Scope) -> Lines:
    test = f"{condition(s, 0)} or {indices.affine(s, 1)} % 16 != 5"
    if s.chance(0.5):
        return [f"assert {test}"]
    return [f"if not ({test}):", f"    raise {s.rng.choice(('ValueError', 'KeyError'))}('no')"]


def _range(s: Scope) -> str:
    rng = s.rng

    def term() -> str:
        return indices.affine(s, rng.choice((0, 0, 1)))

    def window() -> str:
        start, step = term(), rng.choice((1, 1, 2, 3, -1, -2))
        return f"{start}, {start} + {step * rng.randint(0, 3) + rng.randint(-1, 1)}, {step}"

    def any_step() -> str:
        return f"{term()} % 7, {term()} % 9 - 2, {term() if s.dares() else f'{term()} | 1'}"

    ends = ("{}, 2147483647, 1 << 30", "{}, -2147483648, -(1 << 30)", "2147483645, {} | 2147483644")
    return s.pick(
        (3, lambda: rng.choice(("2", "3", "4", "1, 6, 2", "3, 0, -1", "-2, 2", "0", "1"))),
        (3, lambda: rng.choice(("{} % 5", "min({}, 4)", "{} & 3, -1, -1")).format(term())),
        (2, window),
        (1, any_step),
        (0.5, lambda: rng.choice(ends).format(term())),
    )


def _loop_scopes(s: Scope) -> tuple[Scope, Scope]:
    """Those of a loop's header and of its body."""
    together = s.is_uniform and s.chance(0.7)
    body = s.nested(is_uniform=together, loops=(*s.loops, together))
    return s.nested(wants_uniform=together), body


def _loop(s: Scope, head: Lines, body: Scope, depth: int) -> Lines:
    lines = head + indented(_arm(body, depth) if s.chance(0.2) else block(body, depth))
    if s.chance(0.25):
        lines += ["else:", *indented(_arm(s.nested(is_uniform=body.is_uniform), depth))]
    return lines


def _for(s: Scope, depth: int) -> Lines:
    header, body = _loop_scopes(s)

    def target(type_: str) -> str:
        name, together = s.plan.name("k"), body.is_uniform
        body.variables.append(Variable(name, type_, s.chance(0.15), together))
        return name

    def over_view() -> str | None:
        if (array := header.array(None, "input", "private")) is None or array.may_be_empty:
            return None
        view = indices.sliced(header, array)
        return s.pick(
            (2, lambda: f"{target(array.type)} in {view}"),
            (1, lambda: f"{target(array.type)} in reversed({view})"),
            (1, lambda: f"{target('int')}, {target(array.type)} in enumerate({view})"),
            (1, lambda: f"{target(array.type)}, {target('int')} in zip({view}, range(1, 9, 3))"),
        )

    def over_range() -> str:
        form = "reversed(range({}))" if s.chance(0.1) else "range({})"
        span = form.format(_range(header))
        return f"{target('int')} in {span}"

    def over_tuple() -> str:
        items = ", ".join(number(header, "int", 0) for _ in range(2))
        return f"{target('int')} in ({items})"

    clause = s.pick((6, over_range), (2, over_view), (0.5, over_tuple))
    return _loop(s, [f"for {clause}:"], body, depth)


def _while(s: Scope, depth: int) -> Lines:
    """Its counter moves first, so that `continue` cannot keep it going."""
    header, body = _loop_scopes(s)
    name, start = s.plan.name("w"), indices.affine(header, 1)
    first, test, step = s.rng.choice(
        (
            ("0", f"{name} < 3", "+= 1"),
            (f"{start} % 4", f"{name} < 5", "+= 2"),
            (f"{start} & 15", f"{name} > 0", "//= 2"),
            (f"min({start}, 3)", f"{name} >= 0", "-= 1"),
            ("1 << 28 | " + start, f"{name} > 0", "*= 2"),
        )
    )
    for scope in (s, header, body):
        scope.variables.append(Variable(name, "int", False, body.is_uniform))
    test += f" and {condition(header, 0)}" if s.chance(0.4) else ""
    if s.chance(0.2):
        head = ["while True:", f"    if not ({test}):", "        break"]
    else:
        head = [f"while {test}:"]
    return [f"{name} = {first}", *_loop(s, [*head, f"    {name} {step}"], body, depth)]


def _accumulation(s: Scope) -> Lines | None:
    """A loop that only reads along an array, as those that get vector loads do."""
    array, k = s.array(None, "input"), s.plan.name("k")
    if array is None or array.type in BOOLS or array.may_be_empty:
        return None
    length, row = array.length(array.rank - 1), f"{indices.key(s, array)}, " * (array.rank - 1)
    start, shift = s.rng.choice((0, 0, 0, 4, 1, -4)), s.rng.choice((0, 0, 1, 2, 4))
    stop = s.rng.choice(("{}", "{}", "min({}, 11)", f"min({{}}, {indices.affine(s, 1)})"))
    start, stop = (start if s.dares() else max(start, 0)), stop.format(f"{length} - {shift}")
    total = Variable(s.plan.name("v"), array.type, True)
    lines = [
        f"{total.name} = {number(s, array.type, 0)}",
        f"for {k} in range({start}, {stop}{' + 1' * s.dares()}):",
        f"    {total.name} = {array.name}[{row}{k} + {shift}] - {total.name}",
    ]
    s.variables.append(total)
    return lines


def _ladder(s: Scope) -> Lines | None:
    """Branches nested deeply enough to be flattened."""
    if not (variables := [v for v in _mutable(s) if not v.is_uniform]):
        return None
    v, subject = s.rng.choice(variables), s.plan.name("v")
    lines = [f"{subject} = {indices.affine(s, 1)} % 8 + 22"]
    for k in range(28):
        arm = _arm(s.nested(is_uniform=False), 0) if k > 24 else [f"{v.name} = {v.name}"]
        lines += [f"{'elif' if k else 'if'} {subject} == {k}:", *indented(arm)]
    return lines


def _view(s: Scope) -> Lines | None:
    array, name = s.array(None, "input", "private", "output"), s.plan.name("u")
    if array is None or (array.may_be_empty and array.rank > 1):
        return None
    if array.access == "output":
        if not s.is_guarded or array.own[0] not in ("i, 0", "0, i"):
            return None
        s.arrays.append(Array(name, array.type, access="private"))
        return [f"{name} = {array.name}[{array.own[0].replace('0', ':')}]"]
    lines = [f"{name} = {indices.sliced(s, array)}"]
    if s.chance(0.2):
        lines += [f"if {condition(s, 0)}:", f"    {name} = {indices.sliced(s, array)}"]
    s.arrays.append(Array(name, array.type, access=array.access, may_be_empty=True))
    return lines


def _strong(s: Scope) -> str:
    return STRONG.get(type_ := s.any_type(TYPES), type_)


def local_array(s: Scope, type_: str | None = None) -> Lines:
    shape = 4 if type_ else s.rng.choice((1, 2, 3, 4, 7, (2, 3)))
    array = Array(s.plan.name("b"), type_ or _strong(s), 1 + (shape == (2, 3)), "private")
    s.arrays.append(array)
    return [f"{array.name} = local(np.{array.type}, {shape})"]


def shared_array(s: Scope) -> Lines:
    width, height, _ = s.plan.block
    size, rng = width * height, s.rng
    shuffles = ("t", "t", f"{size - 1} - t", f"(t + 1) % {size}", "t - 1", "t ^ 1")
    shape, own = rng.choice(
        (
            (size, shuffles),
            (size, shuffles),
            (2 * size, ("2 * t", "2 * t + 1", "t", f"t + {size}", "t + 1")),
            ((size, 2), ("t, 0", "t, 1", "t - 1, 0", "t ^ 1, t & 1")),
        )
    )
    rank = 1 + isinstance(shape, tuple)
    s.arrays.append(array := Array(s.plan.name("s"), _strong(s), rank, "shared", own, False, True))
    lines = [f"{array.name} = shared(np.{array.type}, {shape})"]
    if s.chance(0.8):  # among zeros, a missing barrier would not show
        lines.append(f"{array.name}[{own[0]}] = np.{array.type}(np.int32(i * 5 + 1))")
    return lines


def _share(s: Scope) -> Lines | None:
    if (array := s.array(None, "shared")) is None:
        return None
    name, own = array.name, s.rng.choice(array.own)
    if s.chance(0.15):
        element, guard = indices.subscript(s.nested(wants_uniform=True), array)
        return _guarded(f"t == 1 and {guard or True}", [_update(s, element, array.type)])
    if s.is_uniform and array.rank == 1 and array.type not in BOOLS and s.chance(0.2):
        d = s.plan.name("d")
        step = s.rng.choice((f"{d} > t:", f"{d} <= t:"))
        other = f"t + {d}" if ">" in step else f"t - {d}"
        body = [f"if {step}", f"    {name}[t] += {name}[{other}]", f"{d} //= 2"]
        return [f"{d} = BlockDim.x // 2", f"while {d} > 0:", *indented(body)]
    if s.chance(0.3):
        s.variables.append(v := Variable(s.plan.name("v"), array.type, True))
        return [f"{v.name} = {name}[{own}]"]
    return [_update(s, f"{name}[{own}]", array.type)]


def _barrier(s: Scope) -> Lines:
    barrier = "Barrier.arrive_and_wait()"
    outputs = [a for a in s.plan.arrays if a.access == "output" and a.own == ("i",)]
    if not outputs or s.plan.extent[1] > 1 or s.chance(0.5):
        return [barrier]
    array = s.rng.choice(outputs)  # a barrier orders arguments too
    s.variables.append(v := Variable(s.plan.name("v"), array.type, True))
    neighbour = f"{array.name}[i ^ 1] if i | 1 < n else {spelled(array.type)}(1)"
    return [barrier, f"{v.name} = {neighbour}", barrier]
