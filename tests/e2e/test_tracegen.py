"""rearview-tracegen. What its code does when it runs is in test_gpu_trace.py."""

import pytest

from harness import gpu, tool

WARNINGS = "-Wall -Wextra -Wpedantic -Wshadow -Wformat=2 -Wmissing-declarations -Wundef -Werror"
GENERATE = "utrace_generate('t.c', 't.h', 'struct device *device')"


@pytest.mark.parametrize("compiler", ["gcc -xc -std=c11", "g++ -xc++ -std=c++11"])
def test_code_compiles_without_warnings(rv, stage, compiler):
    folder = gpu.generate(stage, gpu.PROGRAMS / "gpu_tracepoints.py", "warnings")
    flags = *WARNINGS.split(), *gpu.INCLUDES, "-O2", "-c", "-o", rv.folder / "t.o"
    tool(*compiler.split(), *flags, folder / "gpu_tracepoints.c")
    # A driver in one language must find the functions that were compiled in the other.
    assert " T append_trace_start_draw_\n" in tool("nm", rv.folder / "t.o")


def test_a_tracepoint_that_is_off_is_one_branch(rv, stage):
    (rv.folder / "t.py").write_text(f"Tracepoint('draw', [['int', 'count']])\n{GENERATE}")
    rv.spawn(stage.tracegen, "t.py").wait()
    source = rv.folder / "use.c"
    source.write_text(
        '#include "t.h"\nvoid use(struct rearview_gpu_trace *t) { trace_draw(t, 1); }'
    )
    assembly = tool("gcc", "-O2", "-S", "-o-", *gpu.INCLUDES, source)
    words = [line.split()[0] for line in assembly.splitlines() if line.startswith("\t")]
    path = [word for word in words[: words.index("ret")] if not word.startswith(".")]
    assert len([word for word in path if word.startswith(("j", "call", "b", "cb"))]) == 1


def test_a_file_written_for_mesas_build(rv, stage):
    text = """\
import argparse, sys
parser = argparse.ArgumentParser()
parser.add_argument('-p', '--import-path', required=True)
parser.add_argument('-C', '--src')
parser.add_argument('-H', '--hdr')
args = parser.parse_args()
sys.path.insert(0, args.import_path)
from u_trace import ForwardDecl, Tracepoint, utrace_generate, utrace_generate_perfetto_utils
ForwardDecl('struct batch')
Tracepoint('flush', args=[['struct batch *', 'batch']], tp_print=['é %p', '__entry->batch'])
utrace_generate(cpath=args.src, hpath=args.hdr, ctx_param='struct pipe *p', need_cs_param=True)
utrace_generate_perfetto_utils(hpath='utils.h')
"""
    (rv.folder / "my défs.py").write_text("\ufeff" + text, newline="\r\n")
    rv.spawn(stage.tracegen, "my défs.py", "-p", "x", "-C", "out put/t.c").wait()
    rv.spawn(stage.tracegen, "my défs.py", "-p", "x", "-H", "out put/t.h").wait()
    header = (rv.folder / "out put/t.h").read_text()
    assert "trace_flush(struct rearview_gpu_trace *ut, void *cs, struct batch *batch)" in header
    tool("gcc", "-fsyntax-only", "-Wall", "-Werror", *gpu.INCLUDES, rv.folder / "out put/t.c")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Tracepoint('first')", "tracepoint 'first' is already defined, at bad.py:1"),
        ("Tracepoint('a b')", "must be a C identifier, not 'a b'"),
        ("Tracepoint('a', args=[['int']])", "must be [type, name]"),
        ("Tracepoint('a', args=[['int', 'x'], ['int', 'x']])", "two parameters named 'x'"),
        ("Tracepoint('a', args=[['int', 'class']])", "keyword"),
        ("Tracepoint('a', args=[['int', 'ut']])", "'ut' is taken"),
        ("Tracepoint('a', tp_print=['%u %s', '1'])", "takes 2 values, but has 1"),
        ("Tracepoint('a', tp_print=['%n', '0'])", "'%n', which cannot be printed"),
        ("Tracepoint('a', [['int', 'x']], tp_print=['%d', '__entry->y'])", "no 'y'; it has x"),
        ("Tracepoint('a', [['int', 'x']], tp_print=['%d', 'x'])", "write __entry->x"),
        ("Tracepoint('a', [['int', 'x']], slice_name='x')", "not a string"),
        ("Tracepoint('a', begins='pass')", "no tracepoint ends 'pass'"),
        ("Tracepoint('a', tp_pritn=[])", "unexpected keyword argument 'tp_pritn'"),
        ("Tracepiont('a')", "'Tracepiont' is not defined"),
        ("Tracepoint('a'))", "unmatched ')'"),
        ("for i in range(64): Tracepoint(f't{i}', toggle_name=f't{i}')", "over 64 toggles"),
        ("utrace_generate('t.c', 't.h', 'struct device')", "ctx_param must be like"),
        ("utrace_generate('t.c', None, 'void *p', 'v', ['frist'])", "'frist', which is no toggle"),
    ],
)
def test_a_bad_definition_is_named_with_its_line(rv, stage, line, message):
    (rv.folder / "bad.py").write_text(f"Tracepoint('first')\n{line}\n{GENERATE}\n")
    (printed,) = rv.spawn(stage.tracegen, "bad.py").wait(1).stderr.splitlines()
    assert printed.startswith("bad.py:2: ")
    assert message in printed
    assert rv.files() == ["bad.py"]


def test_an_error_in_a_helper_also_names_the_call(rv, stage):
    (rv.folder / "bad.py").write_text("def pair(name):\n    Tracepoint(name)\n\npair('a-b')\n")
    assert rv.spawn(stage.tracegen, "bad.py").wait(1).stderr.startswith("bad.py:2: ")
    assert "(called from line 4)" in rv.spawn(stage.tracegen, "bad.py").wait(1).stderr


def test_nothing_to_do_is_an_error(rv, stage):
    (rv.folder / "idle.py").write_text("Tracepoint('a')\n")
    assert "call to utrace_generate" in rv.spawn(stage.tracegen, "idle.py").wait(1).stderr
    assert "no.py: No such file" in rv.spawn(stage.tracegen, "no.py").wait(1).stderr
