from gemmbench.cli.parser import parse


def test_a_list_of_shapes_does_not_swallow_the_range():
    arguments = parse(["track", "--shapes", "1x2x3", "4x5x6", "numpy-2.3", "--shapes", "mine.txt"])
    assert (arguments.shapes, arguments.range) == (["1x2x3", "4x5x6", "mine.txt"], "numpy-2.3")
