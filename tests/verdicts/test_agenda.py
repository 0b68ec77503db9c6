from gemmbench.verdicts.agenda import agenda_of, followed_part, in_turns
from tests.histories import commit

LINE = [commit(position) for position in range(6)]


def test_a_whole_line_is_followed_from_its_oldest_mark_or_its_last_two_points():
    assert followed_part(LINE, [LINE[3], None, LINE[1], commit(9)]) == LINE[1:]
    assert followed_part(LINE, []) == followed_part(LINE, LINE[-1:]) == LINE[-2:]
    assert followed_part(LINE[:1], []) == LINE[:1]


def test_the_newest_point_and_anchors_come_first_and_an_old_stacks_history_not_at_all():
    lacking, elsewhere = LINE[:3] + LINE[4:], [LINE[0], LINE[1], LINE[5]]
    agenda = agenda_of(LINE, [LINE[0], LINE[3]], lacking, elsewhere)
    assert agenda == ([LINE[5], LINE[0]], [LINE[4], LINE[2]])


def test_lines_take_turns():
    other = commit(0, "other@")
    assert in_turns([LINE[:3], [other]]) == [LINE[0], other, LINE[1], LINE[2]]
