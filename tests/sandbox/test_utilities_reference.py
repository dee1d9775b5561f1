"""What is said about a module comes from its source."""

import pytest

from wardian import Agent
from wardian.core.failures import Failure
from wardian.sandbox import modules
from wardian.sandbox.reference import describe, render

BUILT_IN = modules.builtin_modules()


def text(source, **others):
    return render(describe(source, others).exports.values())


@pytest.mark.parametrize("specifier", BUILT_IN)
def test_every_built_in_export_is_documented_and_typed(specifier):
    reference = describe(BUILT_IN[specifier])
    assert 0 < len(reference.description) <= 120
    exports = reference.exports.values()
    assert [export.name for export in exports if not export.doc or not export.shape] == []
    functions = [export for export in exports if export.params is not None]
    assert [f.signature for f in functions if not f.returns or not all(param.type for param in f.params)] == []


def test_the_exports_described_are_those_that_the_engine_finds():
    imports = "".join(f'import * as m{index} from "{name}";' for index, name in enumerate(BUILT_IN))
    listed = ", ".join(f"Object.keys(m{index})" for index in range(len(BUILT_IN)))
    result = Agent().execute(f"{imports} export default () => [{listed}];")
    assert result.output == [sorted(describe(source).exports) for source in BUILT_IN.values()], result.error


def test_option_objects_are_spelled_out_with_the_types_that_they_use():
    source = """/** Boxes.
     *
     * Sizes are in inches. */

    /** @typedef {"left" | "right"} Side */
    /** @typedef {{ unused: true }} Other */
    /**
     * @typedef {object} Border
     * @property {Side} side
     * @property {number} [width=1] In points.
     */
    /** @callback Done
     * @param {number} count */

    /**
     * Draws a box
     * on the page.
     * @param {Object} options
     * @param {string} options.title - Shown on top.
     * @param {Border} [options.border]
     * @param {object[]} options.rows
     * @param {string} options.rows[].name
     * @param {Done} [done]
     * @param {...(string | number)} rest
     * @returns {{ id: number }} The box.
     */
    export function box({ title, border }, done = null, ...rest) {}"""
    reference = describe(source)
    assert (reference.description, reference.notes) == ("Boxes.", "Sizes are in inches.")
    assert text(source).splitlines() == [
        "box(options: {title: string, border?: Border, rows: {name: string}[]}, done?: Done, "
        "...rest: (string | number)[]): {id: number} // Draws a box on the page.",
        "  options: title: Shown on top.",
        "  returns: The box.",
        "type Border = {side: Side, width: number = 1} // width: In points.",
        "type Done = (count: number) => void",
        'type Side = "left" | "right"',
    ]
    assert "//" not in render(reference.exports.values(), docs=False)


def test_every_form_of_export_is_found_without_jsdoc():
    source = """// Odds and ends.
    export const triple = (n) => n * 3, half = n => n / 2, LIMIT = 10, { a, b: [c] } = thing;
    /** Mail a@b.example. @param {string} url @returns {Promise<string>} */
    async function load(url, tries = 3) {}
    export { load as fetchText };
    export default function ({ x }) {}
    /** A stack. */
    export class Stack { #items; constructor(size) {} /** Adds. */ push(item) {} _grow() {} static of(...items) {} }"""
    assert describe(source).description == "Odds and ends."
    assert text(source).splitlines() == [
        *["triple(n)", "half(n)", "LIMIT = 10", "a", "c"],
        "fetchText(url: string, tries = 3): Promise<string> // Mail a@b.example.",
        "default({ x })",
        "Stack: typeof Stack // A stack.",
        *["class Stack { // A stack.", "  constructor(size)", "  push(item) // Adds.", "  static of(...items)", "}"],
    ]


def test_re_exports_are_followed_even_in_a_circle():
    mine = """export * from "ha:other"; export { getTheme as theme } from "ha:doc-core";
    import { crc32 as sum } from "ha:crc32"; export { sum }; export { gone } from "ha:absent";"""
    exports = describe(mine, {"mine": mine, "other": 'export * from "ha:mine"; export const f = (x) => x;'}).exports
    assert [export.signature for export in exports.values()] == [
        "theme(name?: string): Theme",
        "sum(bytes: Uint8Array | string): number",
        "gone",
        "f(x)",
    ]
    assert exports["theme"].types[0].startswith("type Theme = {bg: string")


def test_a_type_from_another_module_is_shown():
    source = '/** @param {import("ha:doc-core").Theme} theme */\nexport function paint(theme) {}'
    assert describe(source).description == ""
    assert text(source).startswith("paint(theme: Theme)\ntype Theme = {bg: string")


def test_windows_line_ends_and_broken_code_are_tolerated():
    source = BUILT_IN["ha:doc-core"]
    assert describe("\ufeff" + source.replace("\n", "\r\n")) == describe(source)
    assert "good(a)" in text("export function good(a) {}\n/** @param { @typedef */ export function bad( {")


def test_endless_comments_and_chains_of_types_are_bounded():
    chain = "".join(f"/** @typedef {{T{index + 1}}} T{index} */\n" for index in range(500))
    unclosed = f"/** @param {{T0}} [a={' ' * 400_000}x */\nexport function f(a) {{}}\n"
    source = chain + unclosed + "/** @type {T0} */\nexport let g;"
    exports = describe(source).exports
    assert (exports["f"].signature, len(exports["g"].types)) == ("f(a)", 100)
    assert list(describe(f"export const {'[' * 5000}a{']' * 5000} = b;").exports) == ["a"]
    with pytest.raises(Failure, match="nested"):
        describe('export * from "ha:m0";', {f"m{n}": f'export * from "ha:m{n + 1}";' for n in range(2000)})
