"""How often the model checks flag a sound subject: `python studies/false_alarms.py N`."""

import sys

import bayesactor as ba

DESIGN = {"stimuli": [1, 1.5, 2.2, 3.3, 5], "repeats": 30, "subjects": 110}

if __name__ == "__main__":
    records = [
        ba.fit(ba.simulate("quadratic", seed=seed, **DESIGN), "quadratic").diagnostics
        for seed in range(int(sys.argv[1]))
    ]
    flagged = sum(len(record["misfit_subjects"]) for record in records)
    print(f"{flagged} of {len(records) * DESIGN['subjects']} subjects are flagged.")
    print(f"{sum(record['describes_data'] for record in records)} of {len(records)} studies pass.")
