from benchmarks import methods


def test_every_method_is_checked_and_timed(device, monkeypatch):
    monkeypatch.setattr(methods, "_KINDS", ("poisson",))
    figures = list(methods.figures(device, entries=1000))
    assert len(figures) == 20
    assert all(figure.value > 0 for figure in figures)
