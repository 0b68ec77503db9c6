"""Reading what `cuobjdump -sass` prints: a listing that diffs well, and the main loop."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_ARCHITECTURE = re.compile(r"^\s*code for sm_(\d+)", re.MULTILINE)
_FUNCTION = re.compile(r"^\s*Function : (\S+)\s*$", re.MULTILINE)
_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_ENCODING = re.compile(r"/\* (0x[0-9a-f]{16}) \*/")
_ADDRESS = re.compile(r"0x[0-9a-f]+$")
_NAMES_AN_ADDRESS = ("BRA", "BSSY", "CALL")
_FUSED_MULTIPLY_ADDS = ("FFMA", "FFMA2", "HFMA2", "DFMA")
_DEPENDENT_LAUNCH = ("PREEXIT", "ACQBULK")  # PTX's griddepcontrol: .launch_dependents and .wait


class Instruction(NamedTuple):
    address: int
    text: str

    @property
    def opcode(self) -> str:
        """Without its predicate and modifiers."""
        return self.text.split()[self.text.startswith("@")].split(".")[0]

    @property
    def target(self) -> int | None:
        found = _ADDRESS.search(self.text) if self.opcode in _NAMES_AN_ADDRESS else None
        return int(found[0], 16) if found else None

    @property
    def falls_through(self) -> bool:
        # A branch's condition is a predicate before it, or an operand beside its address.
        if self.text.startswith("@") or (self.opcode == "BRA" and "," in self.text):
            return True
        return self.opcode not in ("BRA", "EXIT", "RET")


class Function(NamedTuple):
    instructions: list[Instruction]
    digest: str  # of the bits, which hold stalls and barriers that the text leaves out

    @property
    def listing(self) -> str:
        """Labels stand for addresses, so one more instruction changes only one line."""
        targets = sorted({i.target for i in self.instructions if i.target is not None})
        labels = {address: f"L{number}" for number, address in enumerate(targets)}
        in_loop = {instruction.address for instruction in self.main_loop}
        lines = ["// A bar marks the main loop."]
        for instruction in self.instructions:
            if instruction.address in labels:
                lines.append(f"{labels[instruction.address]}:")
            text = instruction.text
            if instruction.target is not None:
                text = _ADDRESS.sub(labels[instruction.target], text)
            lines.append(f"{'|' if instruction.address in in_loop else ' '}   {text}")
        return "\n".join(lines) + "\n"

    @property
    def main_loop(self) -> list[Instruction]:
        """The loop along K: of the innermost loops that multiply, the one that does so most.

        Where other warps load its tiles with TMA, their loop counts as a part of it.
        """
        loops = list(_loops(self.instructions))
        present = {instruction.opcode for instruction in self.instructions}
        multiplies = {opcode for opcode in present if "MMA" in opcode} or set(_FUSED_MULTIPLY_ADDS)
        chosen = self._busiest(loops, multiplies)
        if chosen and not self._count(chosen, {"UTMALDG"}):
            chosen |= self._busiest([loop for loop in loops if not loop & chosen], {"UTMALDG"})
        return [self.instructions[index] for index in sorted(chosen)]

    @property
    def main_loop_opcodes(self) -> dict[str, int]:
        return dict(Counter(instruction.opcode for instruction in self.main_loop).most_common())

    @property
    def dependent_launch(self) -> bool:
        return any(instruction.opcode in _DEPENDENT_LAUNCH for instruction in self.instructions)

    def _busiest(self, loops: Sequence[frozenset[int]], opcodes: set[str]) -> frozenset[int]:
        holding = [loop for loop in loops if self._count(loop, opcodes)]
        innermost = [loop for loop in holding if not any(other < loop for other in holding)]
        return max(innermost, key=lambda loop: self._count(loop, opcodes), default=frozenset())

    def _count(self, loop: frozenset[int], opcodes: set[str]) -> int:
        return sum(self.instructions[index].opcode in opcodes for index in loop)


def functions_for(dump: str, symbol: str, arch: int) -> list[Function]:
    """The kernels of that name that a GPU would run: those for the newest architecture it can."""
    by_arch: dict[int, list[Function]] = {}
    for built_for, section in _parts(_ARCHITECTURE, dump):
        if int(built_for) // 10 == arch // 10 and int(built_for) <= arch:
            for name, body in _parts(_FUNCTION, section):
                if name == symbol:
                    by_arch.setdefault(int(built_for), []).append(_function(body))
    return by_arch[max(by_arch)] if by_arch else []


def _parts(heading: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    _, *parts = heading.split(text)
    return zip(parts[::2], parts[1::2], strict=True)


def _function(body: str) -> Function:
    found = _INSTRUCTION.findall(body)
    instructions = [Instruction(int(at, 16), " ".join(text.split())) for at, text in found]
    digest = hashlib.sha256("".join(_ENCODING.findall(body)).encode()).hexdigest()[:16]
    return Function(instructions, digest)


def _loops(instructions: Sequence[Instruction]) -> Iterator[frozenset[int]]:
    """Each loop's instructions, by index.

    A jump backwards need not close a loop: the assembler moves waits to the end of the code, and
    they jump back. So this follows the flow of control.
    """
    index_of = {instruction.address: index for index, instruction in enumerate(instructions)}
    successors: list[list[int]] = []
    for index, instruction in enumerate(instructions):
        goes_on = instruction.falls_through and index + 1 < len(instructions)
        successors.append([index + 1] if goes_on else [])
        if instruction.opcode == "BRA" and instruction.target in index_of:
            successors[-1].append(index_of[instruction.target])
    predecessors: list[list[int]] = [[] for _ in instructions]
    for index, following in enumerate(successors):
        for successor in following:
            predecessors[successor].append(index)
    for header, latches in _back_edges(successors).items():
        body, waiting = {header}, list(latches)
        while waiting:
            if (index := waiting.pop()) not in body:
                body.add(index)
                waiting += predecessors[index]
        yield frozenset(body)


def _back_edges(successors: Sequence[Sequence[int]]) -> dict[int, list[int]]:
    """For each loop's first instruction, those that jump back to it."""
    edges: dict[int, list[int]] = {}
    path = {0: iter(successors[0])} if successors else {}
    seen = {0}
    while path:
        index = next(reversed(path))
        if (successor := next(path[index], None)) is None:
            del path[index]
        elif successor in path:
            edges.setdefault(successor, []).append(index)
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(successors[successor])
    return edges
