"""Remove mains hum from an ECG with an adaptive filter (Widrow and others, 1975).

    python examples/remove_hum.py                     # a synthetic ECG
    python examples/remove_hum.py ecg.csv --rate 360 --mains 60 -o clean.csv

The filter is given sines at the mains frequency and asked for the recording. All it can make of
them is the hum, so its error is the heartbeat.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.signal import periodogram

from hebbkit import AdaptiveFilter

# A wider notch follows a drifting hum more closely, and takes more of the heartbeat with it.
NOTCH_HZ = 1.0


def synthetic_ecg(rate, seconds=30):
    """Return beats in millivolts, about 72 a minute, each made of the waves P, Q, R, S and T."""
    t = np.arange(int(seconds * rate)) / rate
    phase = (1.2 * t + 0.1 * np.sin(t)) % 1
    centres, widths = [0.2, 0.37, 0.4, 0.43, 0.7], [0.03, 0.012, 0.014, 0.012, 0.05]
    return np.exp(-0.5 * ((phase[:, None] - centres) / widths) ** 2) @ [0.15, -0.1, 1, -0.2, 0.3]


def remove_hum(ecg, rate, mains):
    """Return the ECG without the mains frequency, nor its harmonics up to the third."""
    frequencies = [k * mains for k in (1, 2, 3) if k * mains < rate / 2]
    angles = 2 * np.pi * np.outer(np.arange(len(ecg)) / rate, frequencies)
    sines = np.hstack([np.sin(angles), np.cos(angles)])
    step = 2 * np.pi * NOTCH_HZ / rate
    baseline = np.median(ecg)
    _, error = AdaptiveFilter(1, "lms", learning_rate=step).filter(sines, ecg - baseline)
    # Each notch raises everything outside it by half a step.
    return baseline + error * (1 - len(frequencies) * step / 2)


def hum_power(ecg, rate, mains):
    """Return the power within 0.1 Hz of the mains frequency, or in the nearest bin."""
    frequencies, power = periodogram(ecg, rate, "hann")
    distances = np.abs(frequencies - mains)
    return power[distances <= max(0.1, distances.min())].sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", nargs="?", type=argparse.FileType(), help="a CSV with a header")
    parser.add_argument("--column", help="the lead's name; by default the first column")
    parser.add_argument("--rate", type=float, default=360, help="samples a second")
    parser.add_argument("--mains", type=float, default=60, help="the mains frequency in Hz")
    parser.add_argument("-o", "--output", help="a CSV for the recorded and the cleaned signal")
    options = parser.parse_args()
    rate, mains = options.rate, options.mains
    if not 0 < mains < rate / 2:
        parser.error("--mains must lie between 0 and half of --rate")
    if options.csv:
        table = pd.read_csv(options.csv)
        if options.column not in (None, *table):
            parser.error(f"--column must be one of {list(table)}")
        ecg = table[options.column or table.columns[0]].to_numpy(float)
    else:
        heart = synthetic_ecg(rate)
        ecg = heart + 0.3 * np.sin(2 * np.pi * mains * np.arange(len(heart)) / rate + 1)
    cleaned = remove_hum(ecg, rate, mains)
    fall = 10 * np.log10(hum_power(ecg, rate, mains) / hum_power(cleaned, rate, mains))
    print(f"The power at {mains:g} Hz fell by {fall:.1f} dB.")
    print(f"What was removed has {np.var(ecg - cleaned) / ecg.var():.2%} of the variance.")
    if options.output:
        pd.DataFrame({"recorded": ecg, "cleaned": cleaned}).to_csv(options.output, index=False)


if __name__ == "__main__":
    main()
