"""Draws the network of a survey's questions, and fills its missing answers.

    python examples/survey.py SURVEY.csv [--drop COLUMN ...]

Every column is categorical, so drop identifiers and measurements: for bfi.csv, pass `--drop
rownames age`. It writes survey_network.png and survey_filled.csv to the current directory. Without
a file, the survey is a generated one. Needs pandas and matplotlib.
"""

import argparse

import numpy as np
import pandas as pd

import boltzmachine as bm


def generate_survey(row_count=600):
    """Return answers from 1 to 4 to two unrelated pairs of similar questions; 5% are missing."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(row_count, 2)).repeat(2, axis=1) + rng.normal(0, 0.5, (row_count, 4))
    questions = ["calm", "relaxed", "tidy", "punctual"]
    answers = pd.DataFrame(np.digitize(scores, [-0.8, 0, 0.8]) + 1, columns=questions)
    return answers.mask(rng.random(answers.shape) < 0.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("survey", nargs="?", help="a CSV file with a header")
    parser.add_argument("--drop", nargs="+", default=[], metavar="COLUMN")
    arguments = parser.parse_args()
    try:
        survey = pd.read_csv(arguments.survey) if arguments.survey else generate_survey()
        answers = survey.drop(columns=arguments.drop)
        # Without hidden units, every dependence is a link between two questions.
        fit = bm.fit(answers, categorical=True, hidden=0, rng=0)
    except (OSError, KeyError, ValueError) as error:
        parser.error(str(error))

    pairs = fit.to_frame().sort_values("weight", key=abs, ascending=False)
    print(pairs[["first", "second", "weight"]].head(10).round(2).to_string(index=False))
    with bm.plot.saved("survey_network.png") as ax:
        bm.plot.network(fit, ax=ax)

    survey[answers.columns] = bm.complete(fit.machine, answers, output="mode", rng=0)
    survey.convert_dtypes().to_csv("survey_filled.csv", index=False)
    print(f"filled {answers.isna().sum().sum()} answers into survey_filled.csv")
    assert arguments.survey or set(pairs["first"][:2]) == {"calm", "tidy"}


if __name__ == "__main__":
    main()
