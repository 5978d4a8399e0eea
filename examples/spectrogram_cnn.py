"""Train the host baseline of docs/reference/training.md, and print its test accuracy."""

import argparse

from kshw.data.dataset import load_dataset
from kshw.errors import InputError
from kshw.learn.cnn.baseline import train_baseline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="labelled audio, in any format that kshw train accepts")
    parser.add_argument("test")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        train, test = load_dataset(arguments.train), load_dataset(arguments.test)
        baseline = train_baseline(train, arguments.seed, arguments.epochs)
        correct, total = baseline.score(test)
    except InputError as error:
        parser.exit(2, f"{error}\n")
    print(f"{correct} of {total} correct, with {baseline.parameter_count:,} parameters")


if __name__ == "__main__":
    main()
