from dataclasses import replace

import pytest

from gemmbench.model.code import KernelCode
from gemmbench.model.measurement import Measurement
from gemmbench.report.launched_code import assembler_note, code_json
from gemmbench.verdicts.code_changes import code_changes, is_identical

LOOP = {"HGMMA": 12, "LDS": 12, "BAR": 2, "IMAD": 4}
GEMM = KernelCode("gemm", (64, 1, 1), (256, 1, 1), 206, 0, 98304, 8, "a" * 16, LOOP)
REDUCE = KernelCode("reduce", (8, 1, 1), (128, 1, 1), 16, 0, 0, 64, "b" * 16, {"FADD": 8})
CLOSED = replace(GEMM, digest="", main_loop={}, unlisted="it is in a closed library")


def test_a_changed_loop_is_given_by_kind_and_by_opcode():
    loop = LOOP | {"BAR": 5, "LDL": 6, "IMAD": 3}
    new = replace(GEMM, digest="c" * 16, main_loop=loop, registers=255, spill_bytes=24)
    assert list(code_changes([GEMM, REDUCE], [new, REDUCE])) == [
        "the launched code differs",
        "its main loop has 30 → 38 instructions: 12 tensor, 12 load, 2 → 5 barrier, 0 conversion, "
        "0 → 6 spill, 4 → 3 other (LDL +6, BAR +3, IMAD -1)",
        "206 → 255 registers, 0 → 24 spilled bytes, 98,304 bytes of shared memory, "
        "8 resident warps",
    ]


@pytest.mark.parametrize(
    ("old", "new", "identical", "said"),
    [
        ([GEMM], [GEMM], True, "the launched code is identical"),
        ([GEMM], [replace(GEMM, grid=(32, 1, 1))], True, "from 64×1×1 blocks of 256×1×1 threads"),
        ([GEMM], [replace(GEMM, digest="c" * 16)], False, "the same mix of instructions"),
        ([GEMM], [GEMM, REDUCE], False, "it launches gemm + reduce, in place of gemm"),
        ([CLOSED], [CLOSED], None, "may be the same, and has no listing: it is in a closed"),
        ([CLOSED], [replace(CLOSED, registers=168)], False, "differs, and has no listing"),
        ([CLOSED], [replace(CLOSED, name="other")], None, "it launches other"),
    ],
)
def test_no_more_is_claimed_than_was_seen(old, new, identical, said):
    assert is_identical(old, new) is identical
    assert said in "; ".join(code_changes(old, new))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [(False, True, ["gains"]), (True, False, ["loses"]), (True, True, []), (None, True, [])],
)
def test_dependent_launch_is_named_if_it_is_known_to_be_on_one_side_alone(old, new, said):
    sides = replace(GEMM, dependent_launch=old), replace(GEMM, digest="c", dependent_launch=new)
    clauses = code_changes(sides[:1], sides[1:])
    assert [clause.split()[1] for clause in clauses if "dependent launch" in clause] == said


def test_nothing_is_said_if_a_side_was_not_read():
    assert list(code_changes([GEMM], [])) == []
    assert code_json(Measurement(code=(GEMM,)), Measurement()) is None


def test_json_describes_the_kernel_that_multiplies():
    both = Measurement(code=(REDUCE, GEMM))
    described = code_json(both, both)
    assert described["identical"] and described["new"]["main_loop"]["tensor"] == 12
    assert described["old"]["listing"] == "a" * 16 + ".sass"


def test_two_tritons_with_different_assemblers_get_the_command_that_holds_the_older():
    old, new = {"triton": "3.9.0", "ptxas": "12.10.1"}, {"triton": "3.6.0", "ptxas": "12.8.93"}
    note = assembler_note("installed", "triton-3.6.0", old, new, ["-k", "my kernel"])
    assert note.command == (
        "gemmbench compare installed,ptxas-12.8.93 triton-3.6.0,ptxas-12.8.93 -k 'my kernel'"
    )
    assert assembler_note("a", "b", old, new | {"ptxas": "12.10.1"}) is None
    assert assembler_note("a", "b", old, {"triton": "3.6.0"}) is None
    assert assembler_note("a", "b,ptxas-12.8.93", old, new) is None
