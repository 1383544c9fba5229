# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The guide to --check and --worst-case, their options, and their reports."""
import json
import os
import re
import subprocess

import pytest

from examples import EXAMPLES, GUIDE, build, reports, run, version
from host import TOP, finish

pytestmark = pytest.mark.only("embedded")
SEEDS = range(1, 6)
IN_FLIGHT = version("in-flight", "-")
# Three errors at one place, and then one at another.
TWO_KINDS = f"""for (int i = 0; i < 3; i++) {{
{IN_FLIGHT.replace(", 7,", ", 7 + i,")}}}
{version("fence", "-")}
write(1, "the end\\n", 8);
"""


def masked(text):
    """Without what differs from run to run."""
    text = re.sub(r"0x[0-9a-f]+|process \d+|\S*/(?=\S+:\d+$)", "", text,
                  flags=re.M)
    return [line.strip() for line in text.splitlines() if line.strip()]


def test_the_guide_has_every_kind(host):
    _, output = run(host, "--check=?", "true")
    assert re.split(r", | and ", output.strip().partition(
        "The kinds are ")[2]) == list(EXAMPLES)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_each_bug_of_the_guide(host, kind):
    program = build(host, version(kind, "-"))
    if shown := EXAMPLES[kind][1]:
        _, output = run(host, "--halt", program)
        assert set(masked(shown)) <= set(masked(output)), output
        assert f": {kind}, in process" in shown
    else:
        assert run(host, "", program) == (0, "")
        assert any("misuse: " in run(host, f"--worst-case={seed}", program)[1]
                   for seed in SEEDS)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_each_fix_of_the_guide(host, kind):
    program = build(host, version(kind, "+"))
    assert run(host, "--check", program) == (0, "")
    for seed in SEEDS:
        assert run(host, f"--check --worst-case={seed}", program) == (
            0, f"softhfi: the worst case has seed {seed}\n")


def test_the_report_of_the_readme(host):
    [shown] = re.findall(r"^    softhfi: check: .*\n(?:     .*\n)+",
                         (TOP / "README.md").read_text(), re.M)
    status, output = run(host, "--check", build(host, IN_FLIGHT))
    assert status == 66
    lines = iter(masked(re.sub(r"#\d", "", output)))
    for line in masked(re.sub(r"#\d", "", shown)):
        assert line in lines, output


@pytest.mark.parametrize("sign, status", [("-", 2), ("+", 0)])
def test_the_recipe_for_ci(host, sign, status):
    [recipe] = re.findall(r"^    for seed .*?done$", GUIDE, re.M | re.S)
    build(host, version("fence", sign))
    (host.directory / "Makefile").write_text("test:\n\t./app\n")
    host.environment["PATH"] += f":{host.softhfi.parent}"
    host.run_plain("sh", "-c", recipe, status=status)
    assert ('"severity":"error"' in
            (host.directory / "check.jsonl").read_text()) == bool(status)


def test_a_place_is_reported_once_and_counted(host):
    status, output = run(host, "--check", build(host, TWO_KINDS))
    assert status == 66 and "the end" in output
    assert output.count("softhfi: check: error: in-flight") == 1
    assert "errors 4, warnings 0\n  3 x error: in-flight, at " in output
    assert re.search(r"It was posted at:\n(.*\n)*? +#\d example \S*app.c:3\n"
                     r"(.*\n)*  It was retired at:\n(.*\n)*.*app.c:5\n",
                     output)


@pytest.mark.parametrize("ending, status", [
    ("exit(0);", 66), ("_exit(0);", 66), ("quick_exit(0);", 66),
    ("exit(3);", 3)])
def test_only_success_becomes_66(host, ending, status):
    assert run(host, "--check", build(host, IN_FLIGHT + ending))[0] == status


def test_a_warning_changes_no_status(host):
    status, output = run(host, "--halt", build(host, version("grant", "-")))
    assert (status, reports(output)) == (0, {("warning", "grant")})


@pytest.mark.parametrize("options, kinds", [
    ("--check=fence", {"fence"}), ("--check=no-fence", {"in-flight"}),
    ("--check=FENCE,grh --check=in-flight", {"fence", "in-flight"}),
    ("--check=grh", set()), ("--halt", {"in-flight"})])
def test_choosing_and_halting(host, options, kinds):
    status, output = run(host, options, build(host, TWO_KINDS))
    assert {kind for _, kind in reports(output)} == kinds
    assert status == 66 * bool(kinds)
    assert ("the end" in output) == (options != "--halt")


@pytest.mark.parametrize("saved, kinds", [
    (b"in-flight:example", {"fence"}),
    (b"\xef\xbb\xbf\r\n fence : post_w*  \r\n\r\n# a note\r\n", {"in-flight"}),
    (b"*:app.c", set()),
    (b"fence:post_send\n", {"fence", "in-flight"}),
    (b"", {"fence", "in-flight"})])
def test_suppressions_as_people_save_them(host, saved, kinds):
    (host.directory / "known").write_bytes(saved)
    status, output = run(host, "--suppress known", "env", "-C", "/",
                         build(host, TWO_KINDS))
    assert {kind for _, kind in reports(output)} == kinds
    assert status == 66 * bool(kinds)


@pytest.mark.parametrize("options, saved, words", [
    ("--check=fence,in-fligth", "", ["'in-fligth'", "in-flight, arming"]),
    ("--worst-case=12x", "", ["'12x'", "whole number"]),
    ("--worst-case=-1", "", ["'-1'", "whole number"]),
    ("--worst-case=99999999999999999999", "", ["whole number"]),
    ("--worst-case=abc", "", ["'abc'", "give a seed"]),
    ("--like mlx", "", ["'mlx'", "broadcom, connectx, e810, hfi1, portable"]),
    ("--like ./file", "max_sge 4\nmax_sg 4", ["file", "2", "'max_sg'"]),
    ("--suppress file", "\nfense:main", ["file", "2", "'fense'", "KIND:"]),
    ("--suppress file", "fence", ["'fence' names no function"]),
    ("--suppress file", "f\0e\0", ["UTF-16"]),
    ("--suppress absent", "", ["absent", "No such file"]),
    ("--suppress /dev/zero", "", ["/dev/zero"]),
    ("--report absent/file", "", ["absent/file", "No such file"])])
def test_a_mistake_is_named_and_nothing_runs(host, options, saved, words):
    (host.directory / "file").write_text(saved)
    status, output = run(host, options, "echo", "started")
    assert status == 125 and "started" not in output
    assert all(word in output for word in words), output


@pytest.mark.parametrize("setting", [
    "SOFTHFI_CHECK=fense", "SOFTHFI_WORST_CASE=fense", "SOFTHFI_LIKE=fense"])
def test_a_mistake_in_a_variable_keeps_the_device_shut(host, setting):
    status, output = run(host, "", "env", setting, "ibv_devinfo")
    assert status and f"{setting[:-6]}: 'fense' is no" in output


@pytest.mark.parametrize("end, shown",
                         [("é", "é"), (os.fsdecode(b"\xff"), "?")],
                         ids=["unicode", "bytes"])
def test_names_stay_text_in_the_json(host, end, shown):
    name = 'a"\\\x1b[2J\t'
    program = build(host, TWO_KINDS).rename(host.directory / (name + end))
    finish(host.start_with(["--report", "out"], "sh", "-c",
                           '"$0" 2>errors', program), 66)
    assert b"\x1b" not in (host.directory / "errors").read_bytes()
    first, second, summary = map(
        json.loads, (host.directory / "out").read_text().splitlines())
    assert first["program"] == name + shown
    assert (first["kind"], second["kind"]) == ("in-flight", "fence")
    assert ("example", 3) in [(frame.get("function"), frame.get("line"))
                              for frame in first["stacks"][0]["frames"]]
    assert [place["count"] for place in summary["places"]] == [3, 1]


@pytest.mark.parametrize("kind", ["arming", "unacknowledged"])
def test_a_program_is_reported_while_it_is_stuck(host, kind):
    process = host.start_with(
        ["--check"], build(host, "alarm(0);" + version(kind, "-")))
    assert process.stdout.readline().startswith(
        f"softhfi: check: error: {kind}")
    assert process.poll() is None


TOUCHES = {
    "reposted": version("receive-buffer", "-"),
    "received": "post_recv(b, 1, slot(b, 0)); *at(b, 0) = 1;",
    "read": "post_read(a, slot(a, 0), 0, IBV_SEND_SIGNALED);"
            "CHECK(!*at(a, 0)); reap(a->send_cq, 1);"}


@pytest.mark.parametrize("touch", TOUCHES)
def test_address_sanitizer_stops_at_the_guilty_access(host, touch):
    status, output = run(host, "--check",
                         build(host, TOUCHES[touch], "-fsanitize=address"))
    assert status and "use-after-poison" in output and "app.c:" in output


@pytest.mark.parametrize("text, complaint", [
    (TOUCHES["received"], "Invalid write of size 1"),
    (version("failed-fields", "-"), "uninitialised value")],
    ids=["poison", "undefined"])
def test_so_does_valgrind(host, text, complaint):
    _, output = run(host, "--check", "valgrind", "-q",
                    build(host, "alarm(0);" + text))
    assert re.search(complaint + r".*\n.* example \(app.c:", output)


@pytest.mark.parametrize("tool", ["address", "thread", "valgrind"])
def test_the_tools_leave_a_correct_program_alone(host, tool):
    text = "alarm(0);" + version("receive-buffer", "+") + version("fence", "+")
    command = ([tool, "-q", build(host, text)] if tool == "valgrind" else
               [build(host, text, f"-fsanitize={tool}")])
    assert run(host, "--check --worst-case=1", *command) == (
        0, "softhfi: the worst case has seed 1\n")


def test_a_seed_repeats_its_choices(host):
    program = build(host, """
        for (int i = 0; i < 8; i++) {
            post_write(a, slot(a, 0), 0, IBV_SEND_SIGNALED);
            wc = next_success(a->send_cq);
            write(1, (char[]){ 'a' + wc.byte_len % 26 }, 1);
        }""")
    _, drawn = run(host, "--worst-case", program)
    seed = int(re.match(r"softhfi: the worst case has seed (\d+)\n", drawn)[1])
    assert run(host, f"--worst-case={seed}", program)[1] == drawn
    assert run(host, f"--worst-case={seed + 1}", program)[1][-8:] != drawn[-8:]


def test_memory_follows_the_requests_in_flight(host):
    program = build(host, """
        size_t used = 0;

        alarm(0);
        for (int i = 0; i < 100000; i++) {
            post_recv(b, i, slot(b, i % 512));
            post_send(a, i, slot(a, i % 512), IBV_SEND_SIGNALED);
            reap(a->send_cq, 1), reap(b->recv_cq, 1);
            used = i == 1000 ? mallinfo2().uordblks : used;
        }
        CHECK(mallinfo2().uordblks < used + 65536);""",
                    "-include", "malloc.h")
    assert run(host, "--check", program) == (0, "")


def test_a_datagram_that_was_answered_is_only_a_warning(host):
    text = """
        post_recv(v, 1, piece(v, 0, 512)), post_recv(u, 1, piece(u, 512, 512));
        post_send(u, 1, slot(u, 0), IBV_SEND_SIGNALED);
        reap(v->recv_cq, 1), send_slots(v, 4, 1);
        {};
        reap(u->send_cq, 1);"""
    steps = "reap(u->recv_cq, 1)", "*at(u, 0) = 1"
    for order, severity in (steps, "warning"), (steps[::-1], "error"):
        program = build(host, text.format(",".join(order)))
        assert (severity, "in-flight") in reports(
            run(host, "--check", program)[1])


def test_a_device_may_be_closed_with_receives_posted(host):
    program = build(host, "post_slots(b, 4); ibv_close_device(b->context);"
                    "CHECK(!*at(b, 0)); exit(0);")
    assert run(host, "--check --worst-case=1", program) == (
        0, "softhfi: the worst case has seed 1\n")


def test_polling_may_be_left_to_a_thread_that_is_busy(host):
    program = build(host, """
        void *take_events(void *unused)
        {
            for (int i = 0; i < 2; i++)
                await_event(a), arm(a->send_cq);
            return NULL;
        }
        pthread_t thread;

        alarm(0), arm(a->send_cq);
        pthread_create(&thread, NULL, take_events, NULL);
        post_write(a, slot(a, 0), 0, IBV_SEND_SIGNALED);
        read(0, &wc, 1), reap(a->send_cq, 1);
        post_write(a, slot(a, 0), 0, IBV_SEND_SIGNALED);
        pthread_join(thread, NULL), reap(a->send_cq, 1);""",
                    "-include", "pthread.h")
    process = host.start_with(["--halt"], program)
    assert "warning: arming" in process.stdout.readline()
    finish(process)


def test_an_unsignalled_request_may_be_left_at_the_end(host):
    program = build(host, """
        struct ibv_mr *mr = reg(a, memset(map(NULL, 1), 1, 1), 1);

        post_write(a, whole(mr), 0, 0);
        spin_until_set(b->buf), ibv_dereg_mr(mr);""")
    status, output = run(host, "--check", program)
    assert (status, reports(output)) == (0, {("warning", "in-flight")})


def test_the_status_holds_if_a_constructor_opened_the_device(host):
    (host.directory / "early.c").write_text("""#include <infiniband/verbs.h>
        __attribute__((constructor)) static void open_early(void)
        { ibv_open_device(*ibv_get_device_list(NULL)); }""")
    library = host.directory / "libearly.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library,
                    host.directory / "early.c", "-libverbs"], check=True)
    program = build(host, IN_FLIGHT, "-Wl,--no-as-needed", library)
    assert run(host, "--check", program)[0] == 66


def test_xrc_srqs_may_share_a_cq_and_a_wr_id(host):
    program = build(host, """
        struct ibv_qp_init_attr_ex init = {
            .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD,
            .xrcd = ibv_open_xrcd(a->context, &(struct ibv_xrcd_init_attr){
                .comp_mask = 3, .fd = -1, .oflags = O_CREAT }) };
        struct ibv_srq_init_attr_ex shared = {
            .attr = { 1, 1 }, .comp_mask = 15, .srq_type = IBV_SRQT_XRC,
            .pd = a->pd, .xrcd = init.xrcd, .cq = a->recv_cq };
        struct ibv_qp *target = ibv_create_qp_ex(a->context, &init);
        struct ibv_qp_attr attr;
        struct ibv_sge sges[2];
        uint32_t numbers[2];

        ibv_query_qp(a->qp, &attr, 0xffff, &(struct ibv_qp_init_attr){});
        destroy_qp(a);
        a->qp = ibv_create_qp(a->pd, &(struct ibv_qp_init_attr){
            .qp_type = IBV_QPT_XRC_SEND, .send_cq = a->send_cq,
            .cap = { .max_send_wr = 4, .max_send_sge = 1 } });
        for (int i = 0; i < 5; i++) {
            static const int masks[] = { 0x39, 0x129181, 0x12e01 };

            attr.qp_state = IBV_QPS_INIT + i / 2;
            attr.dest_qp_num = (i % 2 ? a->qp : target)->qp_num;
            TRY(ibv_modify_qp(i % 2 ? target : a->qp, &attr, masks[i / 2]));
        }
        for (int i = 0; i < 2; i++) {
            struct ibv_srq *srq = ibv_create_srq_ex(a->context, &shared);

            sges[i] = whole(reg(a, malloc(SLOT), SLOT));
            ibv_get_srq_num(srq, &numbers[i]);
            TRY(ibv_post_srq_recv(srq, &(struct ibv_recv_wr){
                .sg_list = &sges[i], .num_sge = 1 },
                &(struct ibv_recv_wr *){ NULL }));
        }
        for (int i = 0; i < 2; i++) {
            struct ibv_sge sge = slot(a, 0);
            struct ibv_send_wr wr = request(a, IBV_WR_SEND, &sge, 0, 0);

            wr.qp_type.xrc.remote_srqn = numbers[i];
            TRY(try_post(a, &wr));
            reap(a->recv_cq, 1), free((void *)sges[i].addr);
        }
        exit(0);""", "-include", "fcntl.h")
    assert run(host, "--check", program) == (0, "")
