def is_cube(source):
    return False


def open_cube(*a, **k):
    raise NotImplementedError
