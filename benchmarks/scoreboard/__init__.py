"""The accuracy of bodyfit, MoSh++ and Momentum on equal terms. `benchmarks/score.py` prints it.

`rows` lists the measures, `splits` the cases that they are taken on, and `methods` runs each method on a recording.
"""
