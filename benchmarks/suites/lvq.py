"""Learning vector quantization."""

from benchmarks.harness import benchmark, figure, race
from hebbkit import LVQ


@benchmark
def letter(data):
    """standardised letter, 10 prototypes a class, 16,000 rows to train and 4,000 to test"""
    X, y = data.letter()
    for rule in ("glvq", "gmlvq", "lvq1", "lvq2.1", "lvq3"):
        model = LVQ(10, rule, random_state=0)
        (fit,) = race(lambda model=model: model.fit(X[:16_000], y[:16_000]), rounds=2)
        accuracy, least = model.score(X[16_000:], y[16_000:]), 0.93 if rule == "glvq" else None
        yield figure(f"{rule} (fit in {fit.seconds:.2f} s), accuracy", accuracy, ".2%", least=least)
